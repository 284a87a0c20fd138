// Which elements of a chunk fall to one lane.

#ifndef WARPFOLD_KERNELS_CUDA_ACCUMULATORS_STRIDE_CUH_
#define WARPFOLD_KERNELS_CUDA_ACCUMULATORS_STRIDE_CUH_

#include <cstdint>

namespace warpfold::cuda {

// The indices first, first + step, and so on. With an order, every `lanes`-th of its entries says
// how many steps to take.
struct Stride {
  int64_t first;
  int64_t step;
  int turns;
  int lanes = 1;
  const uint32_t* order = nullptr;

  __device__ __forceinline__ uint32_t Steps(int turn) const {
    return order != nullptr ? __ldg(order + turn * lanes) : turn;
  }
  __device__ __forceinline__ int64_t operator[](int turn) const {
    return first + Steps(turn) * step;
  }

  __device__ __forceinline__ void Skip(int count) {
    turns -= count;
    if (order != nullptr) {
      order += count * lanes;
    } else {
      first += count * step;
    }
  }
};

// How many of `count` elements fall to a lane, when a power of two of them take turns.
__device__ __forceinline__ int Turns(int count, int lane, int lanes) {
  return (count - lane + lanes - 1) >> (__ffs(lanes) - 1);
}

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_ACCUMULATORS_STRIDE_CUH_
