// A thread's exact accumulator in registers, for numbers of any size.

#ifndef WARPFOLD_KERNELS_CUDA_ACCUMULATORS_EXPANSION_CUH_
#define WARPFOLD_KERNELS_CUDA_ACCUMULATORS_EXPANSION_CUH_

#include <cstddef>

#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/exact/error_free.h"

namespace warpfold::cuda {

// A few doubles, where each level holds the rounding errors of the one above. What the last cannot
// hold goes to `Spill`, a sink for any doubles. The levels plus the spill are always the exact sum.
// Ordinary data needs two levels for each double added, and never spills.
template <bool kMultiplies, class Spill>
class Expansion {
 public:
  static constexpr int kLevels = kMultiplies ? 4 : 3;

  __device__ explicit Expansion(Spill spill) : spill_(spill) {}

  __device__ Spill& spill() { return spill_; }

  __device__ __forceinline__ void Add(double x) {
    if (fabs(x) < core::kSummableBound) {
      Absorb<0, 2>(x);
    } else {
      spill_.Add(x);
    }
  }

  template <int kScale>
  __device__ __forceinline__ void AddProduct(double x, double y) {
    const core::Split product = core::TwoProduct(kScale * x, y);
    const double size = fabs(product.rounded);
    if (size < core::kSummableBound && size >= core::kExactProductFloor) {
      Absorb<0, 2>(product.rounded);
      if (product.error != 0) Absorb<1, 2>(product.error);
    } else if (x != 0 && y != 0) {
      spill_.template AddProduct<kScale>(x, y);
    }
  }

  // Floats and their products are in range and exact. A float rarely needs a second level.
  __device__ __forceinline__ void Add(float x) { Absorb<0, 1>(x); }
  template <int kScale>
  __device__ __forceinline__ void AddProduct(float x, float y) {
    Absorb<0, 2>(kScale * double{x} * y);
  }

  // Gathers the levels of each team of `lanes` in its first lane, pairwise. Only that lane's are of
  // use afterwards. Every lane of the warp must call it.
  __device__ __forceinline__ void Gather(int lanes) {
#pragma unroll 1
    for (int step = lanes / 2; step > 0; step /= 2) {
      const bool receives = (LaneId() & (lanes - 1)) < step;
      double theirs[kLevels];
#pragma unroll
      for (int i = 0; i < kLevels; ++i) theirs[i] = __shfl_down_sync(kAllLanes, levels_[i], step);
#pragma unroll
      for (const double x : theirs) {
        if (receives && x != 0) Add(x);
      }
    }
  }

  // Adds the levels to a sink, greatest first.
  template <class Sink>
  __device__ __forceinline__ void PourInto(Sink& sink) const {
#pragma unroll
    for (const double level : levels_) {
      if (level != 0) sink.Add(level);
    }
  }

 private:
  // Passes x through kUsual levels from kFirst on, and through more while something is left.
  template <int kFirst, int kUsual>
  __device__ __forceinline__ void Absorb(double x) {
#pragma unroll
    for (int i = kFirst; i < kLevels; ++i) {
      const core::Split sum = core::TwoSum(levels_[i], x);
      levels_[i] = sum.rounded;
      x = sum.error;
      if (i + 1 >= kFirst + kUsual && x == 0) return;
    }
    spill_.Add(x);
  }

  Spill spill_;
  double levels_[kLevels] = {};
};

// An expansion that spills to its warp's total, with the members that the bins have.
template <bool kMultiplies>
class WarpExpansion : public Expansion<kMultiplies, core::LongSum<SharedAccess>> {
 public:
  static constexpr int kSharedBytes = 0;

  __device__ explicit WarpExpansion(WarpTotal total, std::byte* /*shared*/ = nullptr)
      : Expansion<kMultiplies, core::LongSum<SharedAccess>>(total.sum()), total_(total) {}

  __device__ const WarpTotal& total() const { return total_; }

  // The levels never fill up.
  __device__ void MakeRoom() {}

  // Only once, at the end.
  __device__ __forceinline__ void Drain() {
    this->Gather(kWarpSize);
    if (LaneId() == 0) this->PourInto(this->spill());
  }

 private:
  WarpTotal total_;
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_ACCUMULATORS_EXPANSION_CUH_
