// An accumulator with no branches, which is exact for ordinary data and knows when it is not.

#ifndef WARPFOLD_KERNELS_CUDA_ACCUMULATORS_INTERVAL_SUM_CUH_
#define WARPFOLD_KERNELS_CUDA_ACCUMULATORS_INTERVAL_SUM_CUH_

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/exact/bounded_error.h"
#include "kernels/exact/error_free.h"

namespace warpfold::cuda {

// As in an Expansion, each level holds the rounding errors of the one above. Those of the last are
// summed twice, rounding up and rounding down, so the true sum lies between the two results. A term
// that is not finite, an overflow or an underflow leaves their distance NaN or infinite.
template <class Float, bool kMultiplies>
class IntervalSum {
 public:
  __device__ __forceinline__ void Add(double x) { Absorb(0, x); }

  template <int kScale>
  __device__ __forceinline__ void AddProduct(Float x, Float y) {
    if constexpr (std::is_same_v<Float, float>) {
      Absorb(0, kScale * double{x} * y);
    } else {
      const core::Split product = core::TwoProduct(kScale * x, y);
      Absorb(0, product.rounded);
      Absorb(1, product.error);
      tiny_ |= Tiny(x) || Tiny(y);
    }
  }

  // Gives each lane the sum of its team of `lanes`. Every lane of the warp must call it.
  __device__ __forceinline__ void Gather(int lanes) {
    if (tiny_) up_ = NAN;
#pragma unroll 1
    for (int step = lanes / 2; step > 0; step /= 2) {
      const IntervalSum mine = *this;
      up_ = __dadd_ru(up_, __shfl_xor_sync(kAllLanes, mine.up_, step));
      down_ = __dadd_rd(down_, __shfl_xor_sync(kAllLanes, mine.down_, step));
#pragma unroll
      for (int i = 0; i < kLevels; ++i) {
        Absorb(i, __shfl_xor_sync(kAllLanes, mine.levels_[i], step));
      }
    }
  }

  __device__ __forceinline__ bool exact() const { return width() == 0; }
  __device__ __forceinline__ bool bounded() const { return width() < double{INFINITY}; }

  // For an exact one.
  template <class Sink>
  __device__ __forceinline__ void PourInto(Sink& sink) const {
#pragma unroll
    for (const double level : levels_) sink.Add(level);
    if (down_ != 0) sink.Add(down_);
  }

  // For a bounded one.
  __device__ __forceinline__ core::Bounded ToBounded() const {
    core::Bounded number{levels_[0], kLevels == 1 ? down_ : levels_[kLevels - 1], width()};
    if (kLevels > 1) number.Add(down_);
    return number;
  }

 private:
  static constexpr int kLevels = kMultiplies && std::is_same_v<Float, double> ? 2 : 1;

  // Whether a product with x could fall below kExactProductFloor.
  __device__ __forceinline__ static bool Tiny(double x) { return fabs(x) < 0x1p-480 && x != 0; }
  static_assert(0x1p-480 * 0x1p-480 >= core::kExactProductFloor);

  __device__ __forceinline__ double width() const { return tiny_ ? NAN : __dsub_ru(up_, down_); }

  __device__ __forceinline__ void Absorb(int first, double x) {
#pragma unroll
    for (int i = first; i < kLevels; ++i) {
      const core::Split sum = core::TwoSum(levels_[i], x);
      levels_[i] = sum.rounded;
      x = sum.error;
    }
    up_ = __dadd_ru(up_, x);
    down_ = __dadd_rd(down_, x);
  }

  double levels_[kLevels] = {};
  double up_ = 0;
  double down_ = 0;
  bool tiny_ = false;
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_ACCUMULATORS_INTERVAL_SUM_CUH_
