#include "server/engine/calls/delivery.h"

#include <algorithm>
#include <utility>

#include "kernels/backend/transfer.h"
#include "kernels/types/status_macros.h"

namespace warpfold::engine {
namespace {

int64_t CountValues(const Result& result) { return core::Product(result.shape); }

class ResultPieces final : public Delivery {
 public:
  explicit ResultPieces(Values values) : values_(std::move(values)) {}

  absl::StatusOr<Reply> Read(core::Worker& worker, int64_t bytes) override {
    Reply piece;
    for (; next_ < values_.results.size(); ++next_, first_ = 0) {
      const Result& whole = values_.results[next_];
      const int64_t width = ReplyWidth(whole.dtype);
      const int64_t all = CountValues(whole);
      const int64_t count = std::min(all - first_, bytes / width);
      if (count == 0 && all > 0) break;

      Result& result = piece.results.emplace_back(
          Result{.op = whole.op, .dtype = whole.dtype, .shape = whole.shape, .first = first_});
      if (count == 0) continue;
      result.values.resize(count);
      result.verdicts.resize(count);
      WARPFOLD_RETURN_IF_ERROR(
          values_.read(worker, whole.op, first_, result.values, result.verdicts));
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

class StoredResults final : public Delivery {
 public:
  StoredResults(Engine& engine, Values values, StoreAs as)
      : engine_(engine), values_(std::move(values)), as_(std::move(as)) {}

  absl::StatusOr<Reply> Read(core::Worker& worker, int64_t /*bytes*/) override {
    const std::vector<Result>& results = values_.results;
    while (arrays_.size() < results.size()) {
      const Result& result = results[arrays_.size()];
      WARPFOLD_ASSIGN_OR_RETURN(ArrayStore::Array array,
                                engine_.store().Allocate(result.dtype, result.shape));
      arrays_.push_back(std::move(array));
    }
    for (int64_t room = kValuesInTask; next_ < results.size(); ++next_, first_ = 0) {
      const int64_t all = CountValues(results[next_]);
      const int64_t count = std::min(all - first_, room);
      if (count > 0) WARPFOLD_RETURN_IF_ERROR(Copy(worker, count));
      room -= count;
      first_ += count;
      if (first_ < all) return Reply{.last = false};
    }

    Reply reply;
    WARPFOLD_ASSIGN_OR_RETURN(reply.arrays, engine_.store().Publish(as_, arrays_));
    return reply;
  }

 private:
  static constexpr int64_t kValuesInTask = 1 << 20;

  // Where it can, it leaves the values on the device, and fetches only their verdicts.
  absl::Status Copy(core::Worker& worker, int64_t count) {
    const Result& result = values_.results[next_];
    const int64_t width = StoredWidth(result.dtype);
    std::byte* const to = arrays_[next_]->address() + first_ * width;
    const bool direct = values_.on_device && width == sizeof(uint64_t) &&
                        core::Info(result.op).method == core::Method::kState;
    std::vector<uint64_t> on_host(direct ? 0 : count);
    std::vector<core::Verdict> verdicts(count);
    const std::span values(direct ? reinterpret_cast<uint64_t*>(to) : on_host.data(), count);
    WARPFOLD_RETURN_IF_ERROR(values_.read(worker, result.op, first_, values, verdicts));
    WARPFOLD_RETURN_IF_ERROR(NoteNulls(worker, verdicts));
    if (direct) return absl::OkStatus();

    Bytes bytes = std::as_bytes(values);
    std::vector<std::byte> narrow;
    if (width < int64_t{sizeof(uint64_t)}) {
      narrow.resize(count * width);
      for (int64_t i = 0; i < count; ++i) {
        core::Plane::StoreNarrow(result.dtype, narrow.data(), i, values[i]);
      }
      bytes = narrow;
    }
    return core::CopyToDevice(engine_.device(), worker, to, bytes.data(), std::ssize(bytes));
  }

  // An array gets its validity with its first null.
  absl::Status NoteNulls(core::Worker& worker, std::span<const core::Verdict> verdicts) {
    const int64_t nulls = std::ranges::count(verdicts, core::Verdict::kNull);
    if (nulls == 0) return absl::OkStatus();
    ResidentArray& array = *arrays_[next_];
    std::shared_ptr<Allocation> valid = array.validity();
    if (valid == nullptr) {
      const int64_t all = array.elements();
      WARPFOLD_ASSIGN_OR_RETURN(valid, engine_.store().AllocateBytes(all, all));
      WARPFOLD_RETURN_IF_ERROR(valid->MarkValid(worker, 0, all));
    }
    array.SetValidity(valid, array.nulls() + nulls);
    return core::CopyToDevice(engine_.device(), worker, valid->data() + first_,
                              std::as_bytes(verdicts).data(), std::ssize(verdicts));
  }

  Engine& engine_;
  const Values values_;
  const StoreAs as_;
  std::vector<ArrayStore::Array> arrays_;
  size_t next_ = 0;
  int64_t first_ = 0;
};

class StatePieces final : public Delivery {
 public:
  explicit StatePieces(StateReader next) : next_(std::move(next)) {}

  absl::StatusOr<Reply> Read(core::Worker& worker, int64_t /*bytes*/) override {
    Reply piece;
    WARPFOLD_ASSIGN_OR_RETURN(piece.bytes, next_(worker));
    piece.last = piece.bytes.empty();
    return piece;
  }

 private:
  StateReader next_;
};

class StoreJob final : public SerialJob {
 public:
  StoreJob(Engine& engine, Values values, const StoreAs& as, ReplyRoom room)
      : SerialJob(engine, std::move(room)),
        reply_bytes_(DescriptionBytes(as)),
        results_(engine, std::move(values), as) {}

 private:
  bool Small() const override { return true; }
  int64_t ReplyBytes() const override { return reply_bytes_; }

  absl::StatusOr<Reply> Read(core::Worker& worker, int64_t bytes) override {
    return results_.Read(worker, bytes);
  }

  const int64_t reply_bytes_;
  StoredResults results_;
};

}  // namespace

Values Values::Of(const core::GroupedPlan& plan, Reader read) {
  Values values = {.read = std::move(read)};
  for (const Op op : plan.plan().ops) {
    values.results.push_back({.op = op,
                              .dtype = core::ResultType(op, plan.plan().layout),
                              .shape = plan.ResultShape(op)});
  }
  return values;
}

Values Values::Of(core::Reduction& reduction) {
  Values values = Of(reduction.plan(), std::bind_front(&core::Reduction::Read, &reduction));
  values.on_device = true;
  return values;
}

Values Values::Of(const std::vector<Result>& scalars) {
  return {.results = scalars,
          .read = [scalars](core::Worker& /*worker*/, Op op, int64_t /*first*/,
                            std::span<uint64_t> values, std::span<core::Verdict> verdicts) {
            const Result& scalar = *std::ranges::find(scalars, op, &Result::op);
            values[0] = scalar.values[0];
            verdicts[0] = scalar.verdicts[0];
            return absl::OkStatus();
          }};
}

int64_t DescriptionBytes(const StoreAs& as) {
  constexpr int64_t kBesidesName = 64 + 10 * (core::kMaxRank + 2);
  int64_t bytes = 0;
  for (const std::string& name : as.names) bytes += kBesidesName + std::ssize(name);
  return bytes;
}

std::unique_ptr<Delivery> DeliverResults(Engine& engine, Values values,
                                         std::optional<StoreAs> store) {
  if (store) return std::make_unique<StoredResults>(engine, std::move(values), *std::move(store));
  return std::make_unique<ResultPieces>(std::move(values));
}

std::unique_ptr<Delivery> DeliverState(StateReader next) {
  return std::make_unique<StatePieces>(std::move(next));
}

std::unique_ptr<Job> NewStoreJob(Engine& engine, const std::vector<Result>& scalars,
                                 const StoreAs& as, ReplyRoom room) {
  return std::make_unique<StoreJob>(engine, Values::Of(scalars), as, std::move(room));
}

}  // namespace warpfold::engine
