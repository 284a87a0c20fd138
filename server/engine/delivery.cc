#include "server/engine/delivery.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "kernels/core/portable.h"
#include "kernels/core/status_macros.h"
#include "kernels/core/transfer.h"

namespace warpfold::engine {
namespace {

class ResultPieces final : public Run {
 public:
  explicit ResultPieces(Values values) : values_(std::move(values)) {}

  // Which result the next piece begins with.
  size_t next() const { return next_; }

  Outcome Read(core::Lane& lane, int64_t bytes) override {
    Reply piece;
    for (; next_ < values_.results.size(); ++next_, first_ = 0) {
      const Result& whole = values_.results[next_];
      const int64_t width = core::Info(whole.dtype).bytes;
      const int64_t all = BytesOf(whole.dtype, whole.shape) / width;
      const int64_t count = std::min(all - first_, bytes / width);
      if (count == 0 && all > 0) break;

      Result& result = piece.results.emplace_back(
          Result{.op = whole.op, .dtype = whole.dtype, .shape = whole.shape, .first = first_});
      if (count == 0) continue;
      result.values.resize(count);
      result.verdicts.resize(count);
      WARPFOLD_RETURN_IF_ERROR(
          values_.read(lane, whole.op, first_, result.values, result.verdicts));
      bytes -= count * width;
      first_ += count;
      if (first_ < all) break;
    }
    piece.last = next_ == values_.results.size();
    return piece;
  }

 private:
  const Values values_;
  size_t next_ = 0;
  int64_t first_ = 0;
};

class StoredResults final : public Run {
 public:
  StoredResults(Engine& engine, Values values, StoreAs as)
      : engine_(engine), as_(std::move(as)), wholes_(values.results), pieces_(std::move(values)) {}

  int64_t ReplyBytes() const override { return DescriptionBytes(as_); }

  Outcome Read(core::Lane& lane, int64_t /*bytes*/) override {
    while (arrays_.size() < wholes_.size()) {
      const Result& whole = wholes_[arrays_.size()];
      WARPFOLD_ASSIGN_OR_RETURN(ArrayStore::Array array,
                                engine_.store().Allocate(whole.dtype, whole.shape));
      arrays_.push_back(std::move(array));
    }
    size_t index = pieces_.next();
    WARPFOLD_ASSIGN_OR_RETURN(const Reply piece, pieces_.Read(lane, kCopyBytes));
    for (const Result& result : piece.results) {
      nulls_[index] += std::ranges::count(result.verdicts, core::Verdict::kNull);
      WARPFOLD_RETURN_IF_ERROR(Copy(lane, result, *arrays_[index++]));
    }

    Reply reply = {.last = piece.last};
    if (!reply.last) return reply;
    WARPFOLD_ASSIGN_OR_RETURN(reply.arrays, engine_.store().Publish(as_, arrays_));
    for (size_t i = 0; i < nulls_.size(); ++i) reply.arrays[i].nulls = nulls_[i];
    return reply;
  }

 private:
  static constexpr int64_t kCopyBytes = 2 << 20;

  absl::Status Copy(core::Lane& lane, const Result& result, ResidentArray& array) {
    Bytes bytes = std::as_bytes(std::span(result.values));
    std::vector<uint8_t> bools;
    if (result.dtype == core::DType::kBool) {
      bools.assign(result.values.begin(), result.values.end());
      bytes = std::as_bytes(std::span(bools));
    }
    return core::CopyToDevice(engine_.device(), lane,
                              array.address() + result.first * core::Info(result.dtype).bytes,
                              bytes.data(), std::ssize(bytes));
  }

  Engine& engine_;
  const StoreAs as_;
  const std::vector<Result> wholes_;
  ResultPieces pieces_;
  std::vector<ArrayStore::Array> arrays_;
  std::vector<int64_t> nulls_ = std::vector<int64_t>(wholes_.size());
};

class StatePieces final : public Run {
 public:
  explicit StatePieces(StateReader next) : next_(std::move(next)) {}

  Outcome Read(core::Lane& lane, int64_t /*bytes*/) override {
    Reply piece;
    WARPFOLD_ASSIGN_OR_RETURN(piece.bytes, next_(lane));
    piece.last = piece.bytes.empty();
    return piece;
  }

 private:
  StateReader next_;
};

}  // namespace

Values Values::Of(const core::GroupedPlan& plan, Reader read) {
  Values values = {.read = std::move(read)};
  for (const core::Op op : plan.plan().ops) {
    values.results.push_back({.op = op,
                              .dtype = core::ResultType(op, plan.plan().layout),
                              .shape = plan.ResultShape(op)});
  }
  return values;
}

Values Values::Of(const std::vector<Result>& scalars) {
  return {.results = scalars,
          .read = [scalars](core::Lane& /*lane*/, core::Op op, int64_t /*first*/,
                            std::span<uint64_t> values, std::span<core::Verdict> verdicts) {
            const Result& scalar = *std::ranges::find(scalars, op, &Result::op);
            values[0] = scalar.values[0];
            verdicts[0] = scalar.verdicts[0];
            return absl::OkStatus();
          }};
}

absl::Status CheckStoreAs(const StoreAs& as, size_t operations) {
  if (as.names.size() == operations) return CheckNamesAndTtl(as);
  return absl::InvalidArgumentError(fmt::format(
      "storing needs a name for each operation: there are {} for {}", as.names.size(), operations));
}

int64_t DescriptionBytes(const StoreAs& as) {
  constexpr int64_t kBesidesName = 64 + 10 * (kMaxRank + 2);
  int64_t bytes = 0;
  for (const std::string& name : as.names) bytes += kBesidesName + std::ssize(name);
  return bytes;
}

std::unique_ptr<Run> DeliverResults(Engine& engine, Values values, std::optional<StoreAs> store) {
  if (store) return std::make_unique<StoredResults>(engine, std::move(values), *std::move(store));
  return std::make_unique<ResultPieces>(std::move(values));
}

std::unique_ptr<Run> DeliverState(StateReader next) {
  return std::make_unique<StatePieces>(std::move(next));
}

}  // namespace warpfold::engine
