// The shape of an input, checked against the length of its data. Every failure is INVALID_ARGUMENT.

#ifndef WARPFOLD_SERVER_ENGINE_INPUTS_SHAPE_H_
#define WARPFOLD_SERVER_ENGINE_INPUTS_SHAPE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/types/dtypes.h"
#include "kernels/types/shapes.h"

namespace warpfold::engine {

// The number of elements in that many bytes, which must be whole. `name` says whose data it is.
absl::StatusOr<int64_t> CountElements(std::string_view name, DType dtype, int64_t bytes);

// A valid shape, whose size in bytes fits an int64_t. Its first axis may be open: as long as the
// streamed data turns out to be.
class Shape {
 public:
  // One open axis.
  Shape() = default;

  static absl::StatusOr<Shape> Of(std::string_view name, DType dtype,
                                  std::optional<std::span<const int64_t>> dims, int max_rank);

  // Checks the shape against the size of its data, which closes it.
  absl::Status Fill(std::string_view name, DType dtype, int64_t bytes);

  // If it is open and the other is not, it takes the other's first extent.
  absl::Status CloseLike(const Shape& other, DType dtype);

  // The same with this many rows, which are no more than it has.
  Shape WithRows(int64_t rows) const;

  // The shape of the first `rank` axes, and the number of elements in the others.
  Shape Leading(int rank) const;
  int64_t Trailing(int rank) const { return core::Product(dims().subspan(rank)); }

  // Whether there is room for `count` elements.
  bool Holds(int64_t count) const { return open() || count <= size(); }

  // Whether exactly `count` elements make an array of this shape.
  bool FilledBy(int64_t count) const { return open() ? count % row_ == 0 : count == size(); }

  // As in "shape [2, 3] needs 6 elements".
  std::string Needs() const;

  // The number of elements. The shape must not be open.
  int64_t size() const { return dims_.empty() ? 1 : dims_[0] * row_; }

  std::span<const int64_t> dims() const { return dims_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  bool open() const { return core::IsOpen(dims_); }
  std::string Text() const { return core::ShapeText(dims_); }

 private:
  absl::InlinedVector<int64_t, 4> dims_ = {kUnknownLength};
  int64_t row_ = 1;  // The product of every axis but the first; positive if open.
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_INPUTS_SHAPE_H_
