// Reduces elements that do not lie side by side, by packing them a block at a time.

#ifndef WARPFOLD_KERNELS_CPU_SELECTION_H_
#define WARPFOLD_KERNELS_CPU_SELECTION_H_

#include <cstdint>

#include "kernels/reducers/device_chunk.h"
#include "kernels/reducers/layout.h"

namespace warpfold::cpu {

// Rows of one column of a chunk. Row i has position `position` + i, or with an order, order[i].
struct Selection {
  int64_t first = 0;  // The index of the element that has `position`.
  int64_t step = 1;
  int64_t count = 0;
  int64_t position = 0;
  const uint32_t* order = nullptr;
};

// As SimdReduce(), for those of the selected elements that the layout's filter keeps.
void ReduceSelection(const core::Layout& layout, const core::DeviceChunk& chunk,
                     const Selection& selection, core::Word* state);

}  // namespace warpfold::cpu

#endif  // WARPFOLD_KERNELS_CPU_SELECTION_H_
