// The elements of a chunk in the device's memory, and the group that each belongs to.

#ifndef WARPFOLD_KERNELS_BACKEND_PASSES_MEMBERS_H_
#define WARPFOLD_KERNELS_BACKEND_PASSES_MEMBERS_H_

#include <cstddef>
#include <cstdint>

#include "kernels/backend/segments.h"
#include "kernels/exact/element.h"
#include "kernels/exact/portable.h"
#include "kernels/reducers/device_chunk.h"
#include "kernels/reducers/layout.h"

namespace warpfold::core {

struct Members {
  Layout layout;
  DeviceChunk chunk;
  bool whole = false;  // Whether all are of one group.
  Segments segments;   // With keys, only its columns are used.
  const std::byte* keys =
      nullptr;  // If there are any: from the row of the chunk's first element on.
  DType key_type = DType::kI64;
  int64_t key_limit = 0;

  // The group is negative outside every segment, and for a key that is out of range.
  WARPFOLD_INLINE Segments::Target Locate(int64_t index) const {
    const int64_t element = chunk.origin + index;
    if (whole) return {0, element};
    const int64_t columns = segments.columns;
    const int64_t row = columns == 1 ? element : element / columns;
    const int64_t column = element - row * columns;
    if (keys != nullptr) {
      const int64_t key = LoadInteger(key_type, keys, row - chunk.origin / columns);
      return {key >= 0 && key < key_limit ? key * columns + column : -1, row};
    }
    const int64_t segment = segments.FirstEndingAfter(row, 0, segments.count);
    if (segment >= segments.count || segments.Begin(segment) > row) return {-1, 0};
    const Segments::Target first = segments.TargetOf(segment);
    return {first.group + column, first.position + row - segments.Begin(segment)};
  }

  // The group is also negative for an element that takes no part.
  WARPFOLD_INLINE Segments::Target Find(int64_t index) const {
    if (!Kept(layout, chunk, index)) return {-1, 0};
    if (skips()) {
      const Pair pair = LoadPair(layout, chunk, index);
      if (pair.a.IsNan() || pair.b.IsNan()) return {-1, 0};
    }
    return Locate(index);
  }

  // Out of line, for loops that are compiled for every type.
  WARPFOLD_NOINLINE int64_t GroupOf(int64_t index) const { return Find(index).group; }

  WARPFOLD_INLINE bool skips() const { return layout.options.nan == NanPolicy::kSkip; }

  // Whether Find() would drop nothing but skipped NaNs of `a`, and put the rest in group 0.
  WARPFOLD_INLINE bool plain() const {
    return whole && !layout.filter.active && !(layout.paired && skips());
  }

  WARPFOLD_INLINE Value operator[](int64_t index) const { return Load(layout.a, chunk.a, index); }
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_PASSES_MEMBERS_H_
