// A thread's exact accumulator for doubles of any size.

#ifndef WARPFOLD_KERNELS_CUDA_EXPANSION_CUH_
#define WARPFOLD_KERNELS_CUDA_EXPANSION_CUH_

#include <cstddef>

#include "kernels/core/error_free.h"
#include "kernels/cuda/warp.cuh"

namespace warpfold::cuda {

// A few doubles in registers. Each level holds the rounding errors of the one above, and what the
// last cannot hold goes to the warp's total. The levels plus the total are always the exact sum.
// Ordinary data needs two levels for each double added, and never reaches the total.
template <bool kMultiplies>
class Expansion {
 public:
  static constexpr int kSharedBytes = 0;

  __device__ explicit Expansion(WarpTotal total, std::byte* /*shared*/ = nullptr) : total_(total) {}

  __device__ const WarpTotal& total() const { return total_; }

  __device__ __forceinline__ void Add(double x) {
    if (fabs(x) < core::kSummableBound) {
      Absorb<0>(x);
    } else {
      total_.sum().Add(x);
    }
  }

  template <int kScale>
  __device__ __forceinline__ void AddProduct(double x, double y) {
    const core::Split product = core::TwoProduct(kScale * x, y);
    const double size = fabs(product.rounded);
    if (size < core::kSummableBound && size >= core::kExactProductFloor) {
      Absorb<0>(product.rounded);
      if (product.error != 0) Absorb<1>(product.error);
    } else if (x != 0 && y != 0) {
      AddExtremeProduct<kScale>(total_.sum(), x, y);
    }
  }

  // The levels never fill up.
  __device__ void MakeRoom() {}

  // Folds the lanes' levels pairwise, so that only one lane adds to the total.
  __device__ __forceinline__ void Drain() {
#pragma unroll 1
    for (int step = kWarpSize / 2; step > 0; step /= 2) {
      double theirs[kLevels];
#pragma unroll
      for (int i = 0; i < kLevels; ++i) theirs[i] = __shfl_down_sync(kAllLanes, levels_[i], step);
#pragma unroll
      for (const double x : theirs) {
        if (LaneId() < step && x != 0) Add(x);
      }
    }
#pragma unroll
    for (double& level : levels_) {
      if (LaneId() == 0 && level != 0) total_.sum().Add(level);
      level = 0;
    }
  }

 private:
  static constexpr int kLevels = kMultiplies ? 4 : 3;

  template <int kFirst>
  __device__ __forceinline__ void Absorb(double x) {
#pragma unroll
    for (int i = kFirst; i < kLevels; ++i) {
      const core::Split sum = core::TwoSum(levels_[i], x);
      levels_[i] = sum.rounded;
      x = sum.error;
      if (i > kFirst && x == 0) return;
    }
    total_.sum().Add(x);
  }

  // For a product that overflows or underflows a double.
  template <int kScale>
  __device__ __noinline__ static void AddExtremeProduct(core::LongSum<SharedAccess> sum, double x,
                                                        double y) {
    sum.AddProduct<kScale>(x, y);
  }

  WarpTotal total_;
  double levels_[kLevels] = {};
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_EXPANSION_CUH_
