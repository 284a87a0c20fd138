// How one chunk of the input meets the segments.

#ifndef WARPFOLD_KERNELS_BACKEND_STEP_H_
#define WARPFOLD_KERNELS_BACKEND_STEP_H_

#include <cstdint>

#include "kernels/backend/segments.h"
#include "kernels/exact/portable.h"

namespace warpfold::core {

// A place between two elements of a matrix.
struct Cursor {
  int64_t row = 0;
  int64_t column = 0;

  static Cursor At(int64_t index, int64_t columns) { return {index / columns, index % columns}; }

  // How many elements of a column come before it.
  WARPFOLD_INLINE int64_t RowsBefore(int64_t of_column) const {
    return row + (of_column < column ? 1 : 0);
  }
};

struct Step {
  Segments segments;
  Cursor start;
  Cursor stop;

  // The segments [first, last) are those that the chunk touches or passes.
  int64_t first = 0;
  int64_t last = 0;
  int64_t entering = -1;  // `first`, if an earlier chunk began it.
  int64_t leaving = -1;   // `last - 1`, if a later chunk will end it.

  // The columns to visit, wrapping around. A chunk shorter than a row need not visit them all.
  int64_t first_column = 0;
  int64_t columns = 0;

  // The chunk's rows are cut into windows. A segment with more rows than a window is long.
  int64_t window = 0;
  int64_t windows = 0;       // 0 if no segment is long.
  int64_t first_window = 0;  // That a launch serves, if several share the step.

  WARPFOLD_INLINE int64_t RowsTouched() const { return stop.RowsBefore(0); }

  WARPFOLD_INLINE bool IsLong(int64_t segment) const {
    return segments.End(segment) - segments.Begin(segment) > window;
  }

  // The long segment that holds a row, or -1.
  WARPFOLD_INLINE int64_t LongSegmentAt(int64_t row) const {
    const int64_t segment = segments.FirstEndingAfter(row, first, last);
    return segment < last && segments.Begin(segment) <= row && IsLong(segment) ? segment : -1;
  }

  // The segments that lie wholly within the chunk.
  WARPFOLD_INLINE int64_t FirstInterior() const { return entering < 0 ? first : first + 1; }
  WARPFOLD_INLINE int64_t LastInterior() const { return leaving < 0 ? last : last - 1; }

  // Numbers the long interior segments without a pass over all of them. Among offsets, each has the
  // first window whose top row it holds.
  WARPFOLD_INLINE int64_t SlotOf(int64_t segment) const {
    if (segments.offsets == nullptr) return segment - FirstInterior();
    return CeilDiv(segments.Begin(segment) - start.row, window);
  }

  // The inverse, or -1.
  WARPFOLD_INLINE int64_t SegmentOfSlot(int64_t slot) const {
    const int64_t segment = segments.offsets == nullptr ? FirstInterior() + slot
                                                        : LongSegmentAt(start.row + slot * window);
    const bool interior = segment >= FirstInterior() && segment < LastInterior();
    return interior && IsLong(segment) && SlotOf(segment) == slot ? segment : -1;
  }
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_STEP_H_
