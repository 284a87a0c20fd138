// Steps that the 32 lanes of a warp take together. Every lane must call them.

#ifndef WARPFOLD_KERNELS_CUDA_ACCUMULATORS_WARP_CUH_
#define WARPFOLD_KERNELS_CUDA_ACCUMULATORS_WARP_CUH_

#include <cstdint>

#include "kernels/cuda/accumulators/atomics.cuh"
#include "kernels/cuda/whole/launch_work.h"
#include "kernels/exact/long_sum.h"
#include "kernels/reducers/accumulator.h"
#include "kernels/reducers/reducers.h"
#include "kernels/reducers/update.h"

namespace warpfold::cuda {

inline constexpr uint32_t kAllLanes = 0xffffffff;

__device__ __forceinline__ int LaneId() { return static_cast<int>(threadIdx.x % kWarpSize); }
__device__ __forceinline__ int WarpInBlock() { return static_cast<int>(threadIdx.x / kWarpSize); }
__device__ __forceinline__ int64_t WarpInGrid() {
  return int64_t{blockIdx.x} * kWarpsPerBlock + WarpInBlock();
}
__device__ __forceinline__ int64_t WarpsInGrid() { return int64_t{gridDim.x} * kWarpsPerBlock; }

// These two let a kernel that was launched with Launcher::Early() start while the one before it is
// still running, which hides its launch. The first is for that one, and the second for the early
// one, before it touches memory.
__device__ __forceinline__ void LetNextKernelStart() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ __forceinline__ void AwaitKernelBefore() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" : : : "memory");
#endif
}

template <class Body>
__device__ __forceinline__ void ForEachInGrid(int64_t first, int64_t last, Body body) {
  for (int64_t i = first + int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < last;
       i += int64_t{gridDim.x} * blockDim.x) {
    body(i);
  }
}

// A team is an aligned run of `lanes` lanes, a power of two. Each of these gives every lane its
// team's result.
template <class T>
__device__ __forceinline__ T TeamSum(T x, int lanes = kWarpSize) {
  for (int step = lanes / 2; step > 0; step /= 2) x += __shfl_xor_sync(kAllLanes, x, step);
  return x;
}

__device__ __forceinline__ uint32_t TeamOr(uint32_t x, int lanes) {
  for (int step = lanes / 2; step > 0; step /= 2) x |= __shfl_xor_sync(kAllLanes, x, step);
  return x;
}

__device__ __forceinline__ core::Extreme TeamBest(core::Extreme x, int lanes = kWarpSize) {
  for (int step = lanes / 2; step > 0; step /= 2) {
    x.Merge(
        {__shfl_xor_sync(kAllLanes, x.key, step), __shfl_xor_sync(kAllLanes, x.earliness, step)});
  }
  return x;
}

// A long sum in shared memory that belongs to one warp. It keeps the lanes' rare additions away
// from the state that all warps share.
class WarpTotal {
 public:
  // Starts at zero, in `words`, with the size and scale of `slot`.
  __device__ WarpTotal(core::Word* words, core::Slot slot)
      : words_(words), slot_{.words = slot.words, .low = slot.low} {
    for (int i = LaneId(); i < slot_.words; i += kWarpSize) words_[i] = 0;
    __syncwarp();
  }

  __device__ core::LongSum<SharedAccess> sum() const { return {{words_}, slot_}; }

  // Adds the total to the words of a slot in global memory. One step of carrying on the way keeps
  // each amount below 2^33.
  __device__ void Publish(core::Word* to) const {
    __syncwarp();
    for (int i = LaneId(); i < slot_.words; i += kWarpSize) {
      core::Word amount = i + 1 < slot_.words ? words_[i] & core::kDigitMask : words_[i];
      if (i > 1) amount += core::CarryOf(words_[i - 1]);
      if (amount == 0) continue;
      if (i == 0) {
        GlobalAccess::Or(to, static_cast<uint32_t>(amount));
      } else {
        GlobalAccess::Add(to + i, amount);
      }
    }
    __syncwarp();
  }

 private:
  core::Word* words_;
  core::Slot slot_;
};

// Merges the lanes' accumulators into the work item's state. The sink of a sum has Drain(), which
// empties it into its total(), a WarpTotal.
template <class R, class Sink>
__device__ __forceinline__ void Publish(core::Accumulator<R, Sink>& gathered,
                                        const LaunchWork& work) {
  if constexpr (R::kKind == core::Kind::kSum) {
    gathered.sink.Drain();
    gathered.sink.total().sum().AddSpecials(gathered.specials);
    gathered.sink.total().Publish(work.state + work.layout.slot(R::kId).offset);
  } else {
    if constexpr (R::kKind == core::Kind::kCounter) gathered.count = TeamSum(gathered.count);
    if constexpr (R::kKind == core::Kind::kExtreme) gathered.extreme = TeamBest(gathered.extreme);
    if (LaneId() == 0) core::Deposit<GlobalAccess>(gathered, work.layout, {work.state});
    __syncwarp();
  }
}

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_ACCUMULATORS_WARP_CUH_
