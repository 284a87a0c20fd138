// How the kernels for keys walk their input, and find the groups of its elements.

#ifndef WARPFOLD_KERNELS_CUDA_GROUPED_SCATTER_TILES_CUH_
#define WARPFOLD_KERNELS_CUDA_GROUPED_SCATTER_TILES_CUH_

#include <cstdint>

#include "kernels/backend/work.h"
#include "kernels/cuda/accumulators/stride.cuh"
#include "kernels/cuda/runtime/kernels.h"
#include "kernels/exact/element.h"

namespace warpfold::cuda {

// How many elements a thread holds in its registers.
inline constexpr int kScatterTurns = 8;

// An element's group. Negative for a bad key, which it notes if the filter keeps the element.
__device__ __forceinline__ int64_t CheckedGroupOf(const core::ScatterWork& work, int64_t index) {
  const int64_t group = work.GroupOf(index);
  if (group < 0 && Kept(work.layout, work.chunk, index)) work.NoteBadKey(index);
  return group;
}

// The groups from `first` on.
struct GroupRange {
  const core::ScatterWork& work;
  int64_t first;
  uint32_t groups;

  // How far a group lies from the first, or `groups` if it is not in the range.
  __device__ __forceinline__ uint32_t PlaceOf(int64_t group) const {
    return static_cast<uint32_t>(
        core::Least<uint64_t>(static_cast<uint64_t>(group) - first, groups));
  }
};

// Gives each thread of a block up to kCount elements at a time. All take the same number of turns,
// so that a warp can gather after each element: once lanes have parted around a volatile read, the
// compiler leaves them apart, and the kernel takes five times as long.
template <int kCount, class Body>
__device__ __forceinline__ void ForEachTile(const core::ScatterWork& work, Body body) {
  constexpr int kTile = kCount * kScatterBlockSize;
  for (int64_t first = int64_t{blockIdx.x} * kTile; first < work.chunk.count;
       first += int64_t{gridDim.x} * kTile) {
    const auto left = static_cast<int>(core::Least<int64_t>(work.chunk.count - first, kTile));
    body(Stride{first + threadIdx.x, kScatterBlockSize,
                Turns(left, threadIdx.x, kScatterBlockSize)});
  }
}

__device__ __noinline__ inline int64_t GroupOutOfLine(const core::ScatterWork& work,
                                                      int64_t index) {
  return CheckedGroupOf(work, index);
}

template <class Key>
__device__ __forceinline__ void LocatePlain(const GroupRange& range, Stride stride,
                                            uint32_t (&places)[kScatterTurns]) {
  const core::ScatterWork& work = range.work;
  bool valid = true;
#pragma unroll
  for (int i = 0; i < kScatterTurns; ++i) {
    const auto key = static_cast<int64_t>(core::LoadStored<Key>(work.keys, stride[i]));
    valid &= static_cast<uint64_t>(key) < static_cast<uint64_t>(work.key_limit);
    places[i] = range.PlaceOf(key);
  }
#pragma unroll 1
  for (int i = 0; !valid && i < kScatterTurns; ++i)
    GroupOutOfLine(work, stride[i]);  // Notes the bad ones.
}

// The place of each turn's group. The usual keys take no division and no switch.
__device__ __forceinline__ void Locate(const GroupRange& range, Stride stride,
                                       uint32_t (&places)[kScatterTurns]) {
  const core::ScatterWork& work = range.work;
  if (work.columns == 1 && stride.turns == kScatterTurns) {
    if (work.key_type == DType::kI32) return LocatePlain<int32_t>(range, stride, places);
    if (work.key_type == DType::kI64) return LocatePlain<int64_t>(range, stride, places);
  }
#pragma unroll
  for (int i = 0; i < kScatterTurns; ++i) {
    places[i] = range.PlaceOf(i < stride.turns ? GroupOutOfLine(work, stride[i]) : -1);
  }
}

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_GROUPED_SCATTER_TILES_CUH_
