// A short way to a block's sum, which serves nearly every block of ordinary data.

#ifndef WARPFOLD_KERNELS_CPU_QUICK_SUM_H_
#define WARPFOLD_KERNELS_CPU_QUICK_SUM_H_

#include "kernels/reducers/device_chunk.h"
#include "kernels/reducers/layout.h"

namespace warpfold::cpu {

// The CPU takes a chunk in blocks of this many elements.
inline constexpr int kBlockBits = 9;
inline constexpr int kBlock = 1 << kBlockBits;

// Takes a full block into the state of a sum or a mean, if its elements are finite and of much the
// same size. Returns whether it did. It prefetches what follows the block.
bool TryQuickSum(const core::Layout& layout, const core::DeviceChunk& block, core::Word* state);

}  // namespace warpfold::cpu

#endif  // WARPFOLD_KERNELS_CPU_QUICK_SUM_H_
