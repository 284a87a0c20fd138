// A chunk of consecutive elements, as kernels see it.

#ifndef WARPFOLD_KERNELS_REDUCERS_DEVICE_CHUNK_H_
#define WARPFOLD_KERNELS_REDUCERS_DEVICE_CHUNK_H_

#include <cstddef>
#include <cstdint>

#include "kernels/exact/element.h"
#include "kernels/exact/portable.h"
#include "kernels/reducers/layout.h"
#include "kernels/types/dtypes.h"

namespace warpfold::core {

struct DeviceChunk {
  const std::byte* a = nullptr;
  const std::byte* b = nullptr;  // Only if the layout is paired.
  int64_t count = 0;
  int64_t origin = 0;  // The position of the first element in the whole input.
  // Only if the layout has a filter: its values from the first element's on, and how many elements
  // before the chunk share that one.
  const std::byte* filter = nullptr;
  int64_t phase = 0;
};

// At most `count` elements of a chunk, from `start` on.
inline DeviceChunk Slice(const Layout& layout, DeviceChunk chunk, int64_t start, int64_t count) {
  chunk.a += start * Info(layout.a).bytes;
  if (layout.paired) chunk.b += start * Info(layout.b).bytes;
  if (const Filter& filter = layout.filter; chunk.filter != nullptr && filter.active) {
    chunk.filter += (chunk.phase + start) / filter.columns * Info(filter.dtype).bytes;
    chunk.phase = (chunk.phase + start) % filter.columns;
  }
  chunk.count = Least(count, chunk.count - start);
  chunk.origin += start;
  return chunk;
}

// Which of the chunk's filter values an element has.
WARPFOLD_INLINE int64_t FilterRow(const Layout& layout, const DeviceChunk& chunk, int64_t index) {
  return layout.filter.columns == 1 ? index : (chunk.phase + index) / layout.filter.columns;
}

// Whether the filter, if there is one, keeps an element.
WARPFOLD_INLINE bool Kept(const Layout& layout, const DeviceChunk& chunk, int64_t index) {
  const Filter& filter = layout.filter;
  return !filter.active ||
         filter.Keeps(Load(filter.dtype, chunk.filter, FilterRow(layout, chunk, index)));
}

// With one array, b is a.
struct Pair {
  Value a;
  Value b;
};

WARPFOLD_INLINE Pair LoadPair(const Layout& layout, const DeviceChunk& chunk, int64_t index) {
  const Value a = Load(layout.a, chunk.a, index);
  return {a, layout.paired ? Load(layout.b, chunk.b, index) : a};
}

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_REDUCERS_DEVICE_CHUNK_H_
