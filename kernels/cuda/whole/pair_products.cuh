// The four sums of products of two arrays of floats, in one pass.
//
// The squared differences are a^2 - 2ab + b^2, so three running sums serve all four. They live in
// registers, since bins for three would not fit a block's shared memory. A tile that they cannot
// take exactly is put off. The warp later reads such tiles again for each sum, with one set of
// bins.

#ifndef WARPFOLD_KERNELS_CUDA_WHOLE_PAIR_PRODUCTS_CUH_
#define WARPFOLD_KERNELS_CUDA_WHOLE_PAIR_PRODUCTS_CUH_

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/cuda/accumulators/bins.cuh"
#include "kernels/cuda/accumulators/interval_sum.cuh"
#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/whole/launch_work.h"
#include "kernels/cuda/whole/tile_reducers.cuh"
#include "kernels/reducers/accumulator.h"
#include "kernels/reducers/reducers.h"

namespace warpfold::cuda {

// It stands for its four reducers in a kernel's list.
struct PairProducts : core::ReducerList<core::reducer::SumSquares, core::reducer::SumSquaresB,
                                        core::reducer::Dot, core::reducer::SumSquaredDiff> {
  static constexpr core::Kind kKind = core::Kind::kSum;
};

template <>
inline constexpr core::ReducerSet kSetOf<PairProducts> = PairProducts::kSet;

template <class Tile>
class TileReducer<PairProducts, Tile, core::Kind::kSum> {
  static_assert(std::is_same_v<typename Tile::Float, float> && Tile::kPaired);
  static_assert(3 * Tile::kPerLane * kWarpSize <= kBinCapacity);
  static constexpr core::BitRange kRange = core::Info(Tile::kType).range;
  // The largest that any of the four can have.
  static constexpr core::Slot kSlot = core::SumSlot(core::term::SquaredDiff::Range(kRange, kRange));
  static constexpr int kTotalsBytes = 4 * kSlot.words * sizeof(core::Word);
  static_assert(kTotalsBytes % kVectorBytes == 0);

 public:
  static constexpr int kSharedBytes = kTotalsBytes + ProductBins::kSharedBytes;

  __device__ TileReducer(const LaunchWork& work, std::byte* shared)
      : work_(work),
        totals_{NewTotal(core::Reducer::kSumSquares, shared, 0),
                NewTotal(core::Reducer::kSumSquaresB, shared, 1),
                NewTotal(core::Reducer::kDot, shared, 2),
                NewTotal(core::Reducer::kSumSquaredDiff, shared, 3), shared + kTotalsBytes} {}

  template <bool kFinite>
  __device__ __forceinline__ void Add(const Tile& tile, uint32_t number,
                                      const core::ReducerOptions& /*options*/) {
    if (kFinite && AddQuickly(tile)) return;
    if (LaneId() == put_off_) number_ = number;
    if (++put_off_ == kWarpSize) Settle();
  }

  __device__ void MakeRoom() {}

  __device__ __forceinline__ void Finish(const LaunchWork& work) {
    Settle();
    PairProducts::ForEach(work.reducers, [&]<class R>(R) {
      totals_.of(R::kId).Publish(work.state + work.layout.slot(R::kId).offset);
    });
  }

 private:
  struct Running {
    IntervalSum<float, true> aa;
    IntervalSum<float, true> bb;
    IntervalSum<float, true> ab;
  };

  struct Totals {
    __device__ __forceinline__ const WarpTotal& of(core::Reducer reducer) const {
      if (reducer == core::Reducer::kSumSquares) return aa;
      if (reducer == core::Reducer::kSumSquaresB) return bb;
      return reducer == core::Reducer::kDot ? ab : differences;
    }

    WarpTotal aa;
    WarpTotal bb;
    WarpTotal ab;
    WarpTotal differences;
    std::byte* bins;
  };

  // Takes a running sum to its own total, and `scale` times to that of the squared differences.
  struct BothTotals {
    __device__ __forceinline__ void Add(double x) const {
      own.sum().Add(x);
      differences.sum().Add(scale * x);
    }

    const WarpTotal& own;
    const WarpTotal& differences;
    double scale;
  };

  __device__ __forceinline__ WarpTotal NewTotal(core::Reducer reducer, std::byte* shared,
                                                int index) const {
    return {reinterpret_cast<core::Word*>(shared) + index * kSlot.words,
            Tile::kWidens && work_.reducers.Has(reducer) ? work_.layout.slot(reducer) : kSlot};
  }

  __device__ __forceinline__ bool AddQuickly(const Tile& tile) {
    Running next = running_;
#pragma unroll
    for (int i = 0; i < Tile::kPerLane; ++i) {
      const float a = tile.template a<true>(i).x;
      const float b = tile.template b<true>(i).x;
      next.aa.template AddProduct<1>(a, a);
      next.bb.template AddProduct<1>(b, b);
      next.ab.template AddProduct<1>(a, b);
    }
    if (!__all_sync(kAllLanes, next.aa.exact() && next.bb.exact() && next.ab.exact())) return false;
    running_ = next;
    return true;
  }

  // The running sums start afresh too, as their own bits may be what kept the tiles out.
  __device__ __forceinline__ void Settle() {
    AddToTotals(work_, totals_, running_, number_, put_off_);
    running_ = {};
    put_off_ = 0;
  }

  __device__ __noinline__ static void AddToTotals(const LaunchWork& work, Totals totals,
                                                  Running running, uint32_t number, int put_off) {
    const BothTotals aa{totals.aa, totals.differences, 1};
    const BothTotals bb{totals.bb, totals.differences, 1};
    const BothTotals ab{totals.ab, totals.differences, -2};
    running.aa.PourInto(aa);
    running.bb.PourInto(bb);
    running.ab.PourInto(ab);
    __syncwarp();
    if (put_off == 0) return;
    PairProducts::ForEach(work.reducers, [&]<class R>(R) {
      core::Accumulator<R, ProductBins> gathered{ProductBins(totals.of(R::kId), totals.bins)};
      Tile next;
      next.Request(work, __shfl_sync(kAllLanes, number, 0));
#pragma unroll 1
      for (int i = 0; i < put_off; ++i) {
        const Tile tile = next.Take(work, __shfl_sync(kAllLanes, number, i));
        if (i + 1 < put_off) next.Request(work, __shfl_sync(kAllLanes, number, i + 1));
        AddEach<false>(tile, 0, work.layout.options, gathered);
      }
      gathered.sink.Drain();
      gathered.sink.total().sum().AddSpecials(gathered.specials);
      __syncwarp();
    });
  }

  const LaunchWork& work_;
  Totals totals_;
  Running running_;
  int put_off_ = 0;      // How many tiles wait.
  uint32_t number_ = 0;  // Lane i has the number of the i-th.
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_WHOLE_PAIR_PRODUCTS_CUH_
