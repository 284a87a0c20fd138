#include "server/engine/reduction.h"

#include <fmt/core.h>

#include <cstring>
#include <string_view>
#include <utility>
#include <variant>

#include "kernels/core/status_macros.h"

namespace warpfold::engine {
namespace {

bool IsStreamed(const std::optional<Input>& input) {
  return input && input->source == Source::kStreamed;
}

absl::StatusOr<Shape> ShapeOf(const Request& request) {
  absl::StatusOr<Shape> a = Shape::Of("input a", request.a, request.limits.max_rank);
  if (!a.ok() || !request.b) return a;
  absl::StatusOr<Shape> b = Shape::Of("input b", *request.b, request.limits.max_rank);
  if (!b.ok()) return b;
  return Shape::Common(*a, *b);
}

// The number of elements that a chunk brings to one input.
absl::StatusOr<int64_t> CountPart(std::string_view name, const std::optional<Input>& input,
                                  Bytes part) {
  if (input && IsStreamed(input)) return CountElements(name, input->dtype, part);
  if (part.empty()) return 0;
  return absl::InvalidArgumentError(fmt::format(
      "{} has {} bytes, but the header does not mark that input as streamed", name, part.size()));
}

const std::byte* Locate(const Input& input, Bytes part, int64_t position) {
  if (input.source == Source::kStreamed) return part.data();
  return input.data.data() + position * core::Info(input.dtype).bytes;
}

absl::StatusOr<Shape> ShapeOfIntegers(std::string_view name, const Input& input, int max_rank) {
  if (core::IsFloat(input.dtype) || input.dtype == core::DType::kBool) {
    return absl::InvalidArgumentError(
        fmt::format("{} must hold integers, not {}", name, core::Info(input.dtype).name));
  }
  return Shape::Of(name, input, max_rank);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Reduction>> Reduction::Create(Request request) {
  core::Query query = {
      .ops = std::move(request.ops), .a = request.a.dtype, .options = request.options};
  if (request.b) query.b = request.b->dtype;
  absl::StatusOr<core::Plan> plan = core::MakePlan(std::move(query));
  if (!plan.ok()) return plan.status();
  absl::StatusOr<Shape> shape = ShapeOf(request);
  if (!shape.ok()) return shape.status();
  std::unique_ptr<Reduction> reduction(new Reduction(*std::move(plan), *std::move(shape), request));
  WARPFOLD_RETURN_IF_ERROR(reduction->CheckIndex());
  return reduction;
}

Reduction::Reduction(core::Plan plan, Shape shape, const Request& request)
    : plan_(std::move(plan)),
      shape_(std::move(shape)),
      a_(request.a),
      b_(request.b),
      grouping_(request.grouping),
      limits_(request.limits) {}

absl::Status Reduction::CheckIndex() {
  if (!grouping_) return absl::OkStatus();
  if (const auto* by = std::get_if<ByOffsets>(&*grouping_)) {
    offsets_ = by->offsets;
    WARPFOLD_ASSIGN_OR_RETURN(index_shape_,
                              ShapeOfIntegers("input offsets", by->offsets, limits_.max_rank));
    if (index_shape_->rank() != 1) {
      return absl::InvalidArgumentError(fmt::format(
          "the offsets must have one axis, but their shape is {}", index_shape_->Text()));
    }
  }
  if (const auto* by = std::get_if<ByKeys>(&*grouping_)) {
    keys_ = by->keys;
    WARPFOLD_ASSIGN_OR_RETURN(const Shape keys,
                              ShapeOfIntegers("input keys", by->keys, limits_.max_rank));
    WARPFOLD_RETURN_IF_ERROR(shape_.MatchKeys(keys, a_.dtype));
    if (IsStreamed(keys_) && !by->groups) {
      return absl::InvalidArgumentError("streamed keys need `groups` in the header");
    }
    index_shape_ = shape_.Leading(keys.rank());
    columns_ = shape_.Trailing(keys.rank());
  }
  return absl::OkStatus();
}

bool Reduction::values_streamed() const { return IsStreamed(a_) || IsStreamed(b_); }

bool Reduction::streamed() const {
  return values_streamed() || IsStreamed(keys_) || IsStreamed(offsets_);
}

absl::StatusOr<Part> Reduction::Next(const Chunk& chunk) {
  const absl::StatusOr<int64_t> a = CountPart("a chunk of input a", a_, chunk.a);
  if (!a.ok()) return a.status();
  const absl::StatusOr<int64_t> b = CountPart("a chunk of input b", b_, chunk.b);
  if (!b.ok()) return b.status();
  if (IsStreamed(a_) && IsStreamed(b_) && *a != *b) {
    return absl::InvalidArgumentError(fmt::format(
        "the chunk at position {} has {} elements of a but {} of b", position_, *a, *b));
  }
  WARPFOLD_RETURN_IF_ERROR(CountPart("a chunk of input keys", keys_, chunk.keys).status());
  WARPFOLD_RETURN_IF_ERROR(CountPart("a chunk of input offsets", offsets_, chunk.offsets).status());
  int64_t count = IsStreamed(a_) ? *a : *b;
  if (!shape_.Holds(position_ + count)) {
    return absl::InvalidArgumentError(
        fmt::format("the stream runs long: it has reached {} elements, but {}", position_ + count,
                    shape_.Needs()));
  }
  if (IsStreamed(keys_)) {
    WARPFOLD_ASSIGN_OR_RETURN(count, MatchKeys(chunk.keys, count));
  }
  return Take(chunk, count);
}

absl::StatusOr<int64_t> Reduction::MatchKeys(Bytes keys, int64_t elements) {
  const int width = core::Info(keys_->dtype).bytes;
  const int64_t count = std::ssize(keys) / width;
  if (!values_streamed()) {
    keys_seen_ += count;
    if (index_shape_->Holds(keys_seen_)) return count * columns_;
    return absl::InvalidArgumentError(
        fmt::format("the stream runs long: it has reached {} keys, but their {}", keys_seen_,
                    index_shape_->Needs()));
  }

  const int64_t rows =
      elements == 0 ? 0 : (position_ + elements - 1) / columns_ - position_ / columns_ + 1;
  if (count != rows) {
    return absl::InvalidArgumentError(
        fmt::format("the chunk at position {} has {} keys, but its elements touch {} rows",
                    position_, count, rows));
  }
  if (rows == 0) return 0;
  if (position_ % columns_ != 0 && std::memcmp(keys.data(), &last_key_, width) != 0) {
    return absl::InvalidArgumentError(
        fmt::format("the key at position {} differs between the two chunks that share its row",
                    position_ / columns_));
  }
  std::memcpy(&last_key_, keys.last(width).data(), width);
  return elements;
}

absl::StatusOr<Part> Reduction::Rest() {
  if (!values_streamed()) {
    if (IsStreamed(keys_) && !index_shape_->FilledBy(keys_seen_)) {
      return absl::InvalidArgumentError(
          fmt::format("the stream ended early: it had {} keys, but their {}", keys_seen_,
                      index_shape_->Needs()));
    }
    return Take({}, shape_.size() - position_);
  }
  if (!shape_.FilledBy(position_)) {
    return absl::InvalidArgumentError(fmt::format(
        "the stream ended early: it had {} elements, but {}", position_, shape_.Needs()));
  }
  return Take({}, 0);
}

Part Reduction::Take(const Chunk& chunk, int64_t count) {
  const int64_t origin = std::exchange(position_, position_ + count);
  return {.task = {.a = Locate(a_, chunk.a, origin),
                   .b = b_ ? Locate(*b_, chunk.b, origin) : nullptr,
                   .count = count,
                   .origin = origin},
          .keys = keys_ && count > 0 ? Locate(*keys_, chunk.keys, origin / columns_) : nullptr};
}

Outcome Finalize(const core::State& state) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<core::Result> scalars, state.Finalize());
  std::vector<Result> results;
  results.reserve(scalars.size());
  for (const core::Result& scalar : scalars) {
    results.push_back({.op = scalar.op,
                       .dtype = scalar.dtype,
                       .values = {scalar.bits},
                       .verdicts = {scalar.valid ? core::Verdict::kValid : core::Verdict::kNull}});
  }
  return results;
}

}  // namespace warpfold::engine
