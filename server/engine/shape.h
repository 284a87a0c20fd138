// The checks on the shapes and lengths of inputs. Every failure is INVALID_ARGUMENT.

#ifndef WARPFOLD_SERVER_ENGINE_SHAPE_H_
#define WARPFOLD_SERVER_ENGINE_SHAPE_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/engine/request.h"

namespace warpfold::engine {

// The number of elements in `data`, which must be whole. `name` says whose data it is.
absl::StatusOr<int64_t> CountElements(std::string_view name, core::DType dtype, Bytes data);

// A valid shape, whose size in bytes fits an int64_t. Its first axis may be open: as long as the
// streamed data turns out to be.
class Shape {
 public:
  // Checks the input's shape against its data, if that is inline.
  static absl::StatusOr<Shape> Of(std::string_view name, const Input& input, int max_rank);

  // The shape that inputs a and b share. It is open only if both are.
  static absl::StatusOr<Shape> Common(const Shape& a, const Shape& b);

  // Checks that keys of that shape match the leading axes. If only the keys' first axis is known,
  // it closes this shape's.
  absl::Status MatchKeys(const Shape& keys, core::DType dtype);

  // The shape of the first `rank` axes, and the number of elements in the others.
  Shape Leading(int rank) const;
  int64_t Trailing(int rank) const;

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
  bool open() const { return !dims_.empty() && dims_[0] == kOpen; }
  std::string Text() const;

 private:
  static constexpr int64_t kOpen = core::kOpenExtent;

  Shape() = default;

  absl::Status Measure(std::string_view name, core::DType dtype);

  absl::InlinedVector<int64_t, 4> dims_ = {kOpen};
  int64_t row_ = 1;  // The product of every axis but the first; positive if open.
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_SHAPE_H_
