// The one form that axes, blocks and offsets all take.
//
// The input is a matrix in C order, and a segment is a range of its rows. Each column of a segment
// belongs to one group. Usually it is that whole group. But where a reduced axis lies outside a
// kept one, many segments fold into the same groups.

#ifndef WARPFOLD_KERNELS_BACKEND_SEGMENTS_H_
#define WARPFOLD_KERNELS_BACKEND_SEGMENTS_H_

#include <cstdint>

#include "kernels/exact/portable.h"

namespace warpfold::core {

struct Segments {
  // Axes of extent 1 are dropped, and an array has fewer than 2^63 elements.
  static constexpr int kMaxOuterAxes = 62;

  // Where a segment's first element goes.
  struct Target {
    int64_t group;
    int64_t position;
  };

  int64_t columns = 1;
  int64_t rows = 0;   // While the input is open, more than it can have.
  int64_t count = 0;  // Likewise.

  // Segments have `length` rows, or fewer at the input's end, unless there are count + 1 offsets.
  int64_t length = 0;
  const int64_t* offsets = nullptr;

  // Whether positions are rows of the input, or count from 0 in each group.
  bool absolute_positions = false;

  // If segments fold: the axes that number them, innermost first, kept and reduced by turns. The
  // outermost one's extent is not needed.
  int outer_axes = 0;
  int64_t outer_extents[kMaxOuterAxes] = {};

  WARPFOLD_INLINE bool folds() const { return outer_axes > 0; }

  WARPFOLD_INLINE int64_t Begin(int64_t segment) const {
    return offsets != nullptr ? offsets[segment] : segment * length;
  }
  WARPFOLD_INLINE int64_t End(int64_t segment) const {
    if (offsets != nullptr) return offsets[segment + 1];
    return segment * length + Least(length, rows - segment * length);
  }

  // The first of the segments [first, last) that ends after `row`, or `last`.
  WARPFOLD_INLINE int64_t FirstEndingAfter(int64_t row, int64_t first, int64_t last) const {
    if (offsets == nullptr) return row >= rows ? last : Least(Greatest(row / length, first), last);
    while (first < last) {
      const int64_t middle = first + (last - first) / 2;
      if (offsets[middle + 1] > row) {
        last = middle;
      } else {
        first = middle + 1;
      }
    }
    return first;
  }

  WARPFOLD_INLINE Target TargetOf(int64_t segment) const {
    if (!folds()) return {segment * columns, absolute_positions ? Begin(segment) : 0};
    Target target{0, 0};
    Target scale{columns, length};
    for (int axis = 0; axis < outer_axes; ++axis) {
      const bool outermost = axis + 1 == outer_axes;
      const int64_t extent = outermost ? 1 : outer_extents[axis];
      const int64_t index = outermost ? segment : segment % extent;
      segment /= extent;
      if (axis % 2 == 0) {
        target.group += index * scale.group;
        scale.group *= extent;
      } else {
        target.position += index * scale.position;
        scale.position *= extent;
      }
    }
    return target;
  }
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_SEGMENTS_H_
