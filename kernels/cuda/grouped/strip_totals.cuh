// The totals of a strip that is a whole group, kept in shared memory until it is finalized.

#ifndef WARPFOLD_KERNELS_CUDA_GROUPED_STRIP_TOTALS_CUH_
#define WARPFOLD_KERNELS_CUDA_GROUPED_STRIP_TOTALS_CUH_

#include <cstdint>

#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/runtime/kernels.h"
#include "kernels/cuda/whole/launch_work.h"
#include "kernels/exact/bounded_error.h"
#include "kernels/reducers/reducers.h"

namespace warpfold::cuda {

// Totals for core::Finalizer. Counters and extremes are as in a state, but a sum is its specials
// and a bounded number: four words, however wide its type. They take the block's dynamic shared
// memory, laid out [warp][word][strip].
class StripTotals {
 public:
  using Number = core::Bounded;

  // Of one of this warp's 32 strips.
  __device__ StripTotals(const StripPlan& plan, int strip)
      : plan_(plan), first_(WarpInBlock() * plan.words * kWarpSize + strip) {}

  __device__ core::Word Count(core::Reducer r) const { return At(r, 0); }
  __device__ core::Extreme Best(core::Reducer r) const { return {At(r, 0), At(r, 1)}; }
  __device__ uint32_t Specials(core::Reducer r) const { return static_cast<uint32_t>(At(r, 0)); }
  __device__ Number Sum(core::Reducer r) const {
    return {core::FromBits(At(r, 1)), core::FromBits(At(r, 2)), core::FromBits(At(r, 3))};
  }
  __device__ static Number Whole(core::Word n) { return Number::Whole(n); }

  __device__ void Set(core::Reducer r, core::Word count) const { At(r, 0) = count; }
  __device__ void Set(core::Reducer r, core::Extreme best) const {
    At(r, 0) = best.key;
    At(r, 1) = best.earliness;
  }
  __device__ void Set(core::Reducer r, uint32_t specials, Number sum) const {
    At(r, 0) = specials;
    At(r, 1) = core::ToBits(sum.high);
    At(r, 2) = core::ToBits(sum.low);
    At(r, 3) = core::ToBits(sum.radius);
  }

 private:
  __device__ core::Word& At(core::Reducer r, int word) const {
    extern __shared__ core::Word strip_words[];
    return strip_words[first_ + (plan_.offsets[static_cast<int>(r)] + word) * kWarpSize];
  }

  const StripPlan& plan_;
  int first_;
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_GROUPED_STRIP_TOTALS_CUH_
