#include "server/engine/shape.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "kernels/types/status_macros.h"

namespace warpfold::engine {

absl::StatusOr<int64_t> CountElements(std::string_view name, DType dtype, int64_t bytes) {
  const core::DTypeInfo& type = core::Info(dtype);
  if (bytes % type.bytes != 0) {
    return absl::InvalidArgumentError(
        fmt::format("{} has {} bytes, which is not a whole number of {} elements ({} bytes each)",
                    name, bytes, type.name, type.bytes));
  }
  return bytes / type.bytes;
}

absl::StatusOr<Shape> Shape::Of(std::string_view name, DType dtype,
                                std::optional<std::span<const int64_t>> dims, int max_rank) {
  Shape shape;
  if (!dims) return shape;
  if (std::ssize(*dims) > max_rank) {
    return absl::InvalidArgumentError(
        fmt::format("{} has {} axes; the limit is {} (--max-rank)", name, dims->size(), max_rank));
  }
  shape.dims_.assign(dims->begin(), dims->end());
  WARPFOLD_RETURN_IF_ERROR(shape.Measure(name, dtype));
  return shape;
}

absl::Status Shape::Fill(std::string_view name, DType dtype, int64_t bytes) {
  WARPFOLD_ASSIGN_OR_RETURN(const int64_t count, CountElements(name, dtype, bytes));
  if (!FilledBy(count)) {
    return absl::InvalidArgumentError(
        fmt::format("{} has {} elements, but {}", name, count, Needs()));
  }
  if (open()) dims_[0] = count / row_;
  return absl::OkStatus();
}

absl::Status Shape::Measure(std::string_view name, DType dtype) {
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

absl::Status Shape::MatchLeading(std::string_view noun, const Shape& leading, DType dtype) {
  const int first = open() || leading.open() ? 1 : 0;
  if (leading.rank() < first || leading.rank() > rank() ||
      !std::equal(leading.dims_.begin() + first, leading.dims_.end(), dims_.begin() + first)) {
    return absl::InvalidArgumentError(
        fmt::format("the {0}s must be shaped like the input's leading axes: the {0}s are {1} and "
                    "the input is {2}",
                    noun, leading.Text(), Text()));
  }
  if (!open() || leading.open()) return absl::OkStatus();
  dims_[0] = leading.dims_[0];
  return Measure("the input", dtype);
}

Shape Shape::WithRows(int64_t rows) const {
  Shape shape = *this;
  shape.dims_[0] = rows;
  return shape;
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
