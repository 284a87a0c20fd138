// The sum and the squares of 16-bit floats, side by side. A tile of them mostly fits one double for
// each. The other tiles are put off until the end, when the warp reads them again into bins. So the
// main loop has no bins and no calls, which leaves it enough registers.

#ifndef WARPFOLD_KERNELS_CUDA_WHOLE_SHORT_MOMENTS_CUH_
#define WARPFOLD_KERNELS_CUDA_WHOLE_SHORT_MOMENTS_CUH_

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/accumulators/directed_sum.cuh"
#include "kernels/cuda/accumulators/interval_sum.cuh"
#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/whole/launch_work.h"
#include "kernels/cuda/whole/tile_reducers.cuh"
#include "kernels/reducers/reducers.h"

namespace warpfold::cuda {

// It stands for its two reducers in a kernel's list.
struct ShortMoments : core::ReducerList<core::reducer::Sum, core::reducer::SumSquares> {
  static constexpr core::Kind kKind = core::Kind::kSum;
};

template <>
inline constexpr core::ReducerSet kSetOf<ShortMoments> = ShortMoments::kSet;

template <class Tile>
class TileReducer<ShortMoments, Tile, core::Kind::kSum> {
  // Each sum has these to itself in turn.
  static constexpr int kBinsBytes = TileReducer<core::reducer::SumSquares, Tile>::kSharedBytes;
  // A bit for each tile that a warp can have, and a vector more for an uneven share.
  static constexpr int kMarkWords = kMaxWarpShare / Tile::kSize / 32 + 4;

 public:
  static constexpr int kSharedBytes = kBinsBytes + kMarkWords * sizeof(uint32_t);

  __device__ TileReducer(const LaunchWork& /*work*/, std::byte* shared) : shared_(shared) {}

  template <bool kFinite>
  __device__ __forceinline__ void Add(const Tile& tile, uint32_t /*number*/,
                                      const core::ReducerOptions& /*options*/) {
    if (turns_ % 32 == 0) latest_marks_ = 0;
    if (!(kFinite && AddQuickly(tile))) latest_marks_ |= 1U << turns_ % 32;
    if (LaneId() == 0) marks()[turns_ / 32] = latest_marks_;
    ++turns_;
  }

  __device__ void MakeRoom() {}

  __device__ __forceinline__ void Finish(const LaunchWork& work) {
    __syncwarp();
    if (work.reducers.Has(core::Reducer::kSum)) Settle<core::reducer::Sum>(work, sum_);
    if (work.reducers.Has(core::Reducer::kSumSquares))
      Settle<core::reducer::SumSquares>(work, squares_);
  }

 private:
  using Running = IntervalSum<float, false>;

  __device__ __forceinline__ uint32_t* marks() const {
    return reinterpret_cast<uint32_t*>(shared_ + kBinsBytes);
  }

  __device__ __forceinline__ bool AddQuickly(const Tile& tile) {
    DirectedSum sum;
    DirectedSum squares;
#pragma unroll
    for (int i = 0; i < Tile::kPerLane; ++i) {
      const double x = tile.template a<true>(i).x;
      sum.Add(x);
      squares.AddSquare(x);
    }
    Running next_sum = sum_;
    Running next_squares = squares_;
    next_sum.Add(sum.value());
    next_squares.Add(squares.value());
    if (!__all_sync(kAllLanes,
                    sum.exact() && squares.exact() && next_sum.exact() && next_squares.exact()))
      return false;
    sum_ = next_sum;
    squares_ = next_squares;
    return true;
  }

  template <class R>
  __device__ __forceinline__ void Settle(const LaunchWork& work, const Running& running) const {
    TileReducer<R, Tile> bins(work, shared_);
    core::LongSum<SharedAccess> total = bins.total().sum();
    running.PourInto(total);
    int taken = 0;
    for (uint32_t first = 0; first < turns_; first += 32) {
      for (uint32_t left = marks()[first / 32]; left != 0; left &= left - 1) {
        Tile tile;
        tile.Request(work,
                     WarpInGrid() + (first + __ffs(static_cast<int>(left)) - 1) * WarpsInGrid());
        if (++taken % (kBinCapacity / Tile::kPerLane) == 0) bins.MakeRoom();
        bins.template Add<false>(tile, 0, work.layout.options);
      }
    }
    bins.Finish(work);
  }

  std::byte* shared_;
  Running sum_;
  Running squares_;
  uint32_t turns_ =
      0;  // The tiles so far. The warp takes every n-th, where n is the number of warps.
  uint32_t latest_marks_ = 0;
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_WHOLE_SHORT_MOMENTS_CUH_
