#include "server/engine/reduction.h"

#include <fmt/core.h>

#include <string_view>
#include <utility>

namespace warpfold::engine {
namespace {

bool IsStreamed(const std::optional<Input>& input) {
  return input && input->source == Source::kStreamed;
}

absl::StatusOr<Shape> ShapeOf(const Request& request) {
  absl::StatusOr<Shape> a = Shape::Of("input a", request.a);
  if (!a.ok() || !request.b) return a;
  absl::StatusOr<Shape> b = Shape::Of("input b", *request.b);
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

}  // namespace

absl::StatusOr<std::unique_ptr<Reduction>> Reduction::Create(Request request) {
  core::Query query = {
      .ops = std::move(request.ops), .a = request.a.dtype, .options = request.options};
  if (request.b) query.b = request.b->dtype;
  absl::StatusOr<core::Plan> plan = core::MakePlan(std::move(query));
  if (!plan.ok()) return plan.status();
  absl::StatusOr<Shape> shape = ShapeOf(request);
  if (!shape.ok()) return shape.status();
  return std::unique_ptr<Reduction>(new Reduction(*std::move(plan), *std::move(shape), request));
}

Reduction::Reduction(core::Plan plan, Shape shape, const Request& request)
    : plan_(std::move(plan)), shape_(std::move(shape)), a_(request.a), b_(request.b) {}

bool Reduction::streamed() const { return IsStreamed(a_) || IsStreamed(b_); }

absl::StatusOr<core::Task> Reduction::Next(const Chunk& chunk) {
  const absl::StatusOr<int64_t> a = CountPart("a chunk of input a", a_, chunk.a);
  if (!a.ok()) return a.status();
  const absl::StatusOr<int64_t> b = CountPart("a chunk of input b", b_, chunk.b);
  if (!b.ok()) return b.status();
  if (IsStreamed(a_) && IsStreamed(b_) && *a != *b) {
    return absl::InvalidArgumentError(fmt::format(
        "the chunk at position {} has {} elements of a but {} of b", position_, *a, *b));
  }
  const int64_t count = IsStreamed(a_) ? *a : *b;
  if (!shape_.Holds(position_ + count)) {
    return absl::InvalidArgumentError(
        fmt::format("the stream runs long: it has reached {} elements, but {}", position_ + count,
                    shape_.Needs()));
  }
  return Take(chunk, count);
}

absl::StatusOr<core::Task> Reduction::Rest() {
  if (!streamed()) return Take({}, shape_.size());
  if (!shape_.FilledBy(position_)) {
    return absl::InvalidArgumentError(fmt::format(
        "the stream ended early: it had {} elements, but {}", position_, shape_.Needs()));
  }
  return Take({}, 0);
}

core::Task Reduction::Take(const Chunk& chunk, int64_t count) {
  const int64_t origin = std::exchange(position_, position_ + count);
  return {.a = Locate(a_, chunk.a, origin),
          .b = b_ ? Locate(*b_, chunk.b, origin) : nullptr,
          .count = count,
          .origin = origin};
}

}  // namespace warpfold::engine
