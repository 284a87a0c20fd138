#include "server/engine/inputs/shape.h"

#include <fmt/core.h>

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
  WARPFOLD_RETURN_IF_ERROR(core::CheckShape(name, dtype, *dims));
  if (shape.rank() > 0) shape.row_ = shape.Trailing(1);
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

absl::Status Shape::CloseLike(const Shape& other, DType dtype) {
  if (!open() || other.open()) return absl::OkStatus();
  dims_[0] = other.dims_[0];
  return core::CheckShape("the input", dtype, dims_);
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

std::string Shape::Needs() const {
  return open() ? fmt::format("shape {} needs a multiple of {} elements", Text(), row_)
                : fmt::format("shape {} needs {} elements", Text(), size());
}

}  // namespace warpfold::engine
