#include "server/engine/shape.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <numeric>

namespace warpfold::engine {

absl::StatusOr<int64_t> CountElements(std::string_view name, core::DType dtype, Bytes data) {
  const core::DTypeInfo& type = core::Info(dtype);
  if (data.size() % type.bytes != 0) {
    return absl::InvalidArgumentError(
        fmt::format("{} has {} bytes, which is not a whole number of {} elements ({} bytes each)",
                    name, data.size(), type.name, type.bytes));
  }
  return std::ssize(data) / type.bytes;
}

absl::StatusOr<Shape> Shape::Of(std::string_view name, const Input& input, int max_rank) {
  Shape shape;
  if (input.shape) {
    if (std::ssize(*input.shape) > max_rank) {
      return absl::InvalidArgumentError(fmt::format("{} has {} axes; the limit is {} (--max-rank)",
                                                    name, input.shape->size(), max_rank));
    }
    shape.dims_.assign(input.shape->begin(), input.shape->end());
    if (absl::Status status = shape.Measure(name, input.dtype); !status.ok()) return status;
  }
  if (input.source == Source::kStreamed) return shape;

  const absl::StatusOr<int64_t> count = CountElements(name, input.dtype, input.data);
  if (!count.ok()) return count.status();
  if (!shape.FilledBy(*count)) {
    return absl::InvalidArgumentError(
        fmt::format("{} has {} elements, but {}", name, *count, shape.Needs()));
  }
  if (shape.open()) shape.dims_[0] = *count / shape.row_;
  return shape;
}

absl::Status Shape::Measure(std::string_view name, core::DType dtype) {
  const auto refuse = [&](std::string_view why) {
    return absl::InvalidArgumentError(fmt::format("{} has shape {}: {}", name, Text(), why));
  };
  // An empty axis counts as 1 here, so that no product of some of the axes can overflow either.
  int64_t bytes = core::Info(dtype).bytes;
  row_ = 1;
  for (size_t axis = open() ? 1 : 0; axis < dims_.size(); ++axis) {
    if (dims_[axis] < 0) return refuse("no axis may be negative, except that the first may be -1");
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(dims_[axis], 1), &bytes)) {
      return refuse("its size overflows 2^63 bytes");
    }
    if (axis > 0) row_ *= dims_[axis];
  }
  if (open() && row_ == 0) return refuse("empty rows cannot be counted, so -1 has no value");
  return absl::OkStatus();
}

absl::StatusOr<Shape> Shape::Common(const Shape& a, const Shape& b) {
  const size_t first = a.open() || b.open() ? 1 : 0;
  if (a.dims_.size() != b.dims_.size() ||
      !std::equal(a.dims_.begin() + first, a.dims_.end(), b.dims_.begin() + first)) {
    return absl::InvalidArgumentError(
        fmt::format("the inputs' shapes differ: a is {} and b is {}", a.Text(), b.Text()));
  }
  return a.open() ? b : a;
}

absl::Status Shape::MatchKeys(const Shape& keys, core::DType dtype) {
  const int first = open() || keys.open() ? 1 : 0;
  if (keys.rank() < first || keys.rank() > rank() ||
      !std::equal(keys.dims_.begin() + first, keys.dims_.end(), dims_.begin() + first)) {
    return absl::InvalidArgumentError(
        fmt::format("the keys must be shaped like the input's leading axes: the keys are {} and "
                    "the input is {}",
                    keys.Text(), Text()));
  }
  if (!open() || keys.open()) return absl::OkStatus();
  dims_[0] = keys.dims_[0];
  return Measure("the input", dtype);
}

Shape Shape::Leading(int rank) const {
  Shape leading = *this;
  leading.dims_.resize(rank);
  leading.row_ = rank == 0 ? 1 : leading.Trailing(1);
  return leading;
}

int64_t Shape::Trailing(int rank) const {
  return std::accumulate(dims_.begin() + rank, dims_.end(), int64_t{1}, std::multiplies<>());
}

std::string Shape::Needs() const {
  return open() ? fmt::format("shape {} needs a multiple of {} elements", Text(), row_)
                : fmt::format("shape {} needs {} elements", Text(), size());
}

std::string Shape::Text() const { return fmt::format("[{}]", fmt::join(dims_, ", ")); }

}  // namespace warpfold::engine
