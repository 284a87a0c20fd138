// The sum and the squares of 16-bit floats, side by side. A tile of them mostly fits one double for
// each, and only the other tiles go to the bins.

#ifndef WARPFOLD_KERNELS_CUDA_WHOLE_SHORT_MOMENTS_CUH_
#define WARPFOLD_KERNELS_CUDA_WHOLE_SHORT_MOMENTS_CUH_

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/accumulators/directed_sum.cuh"
#include "kernels/cuda/accumulators/expansion.cuh"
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
  using Sum = TileReducer<core::reducer::Sum, Tile>;
  using Squares = TileReducer<core::reducer::SumSquares, Tile>;

 public:
  static constexpr int kSharedBytes = Sum::kSharedBytes + Squares::kSharedBytes;

  __device__ TileReducer(const LaunchWork& work, std::byte* shared)
      : bins_{Sum(work, shared), Squares(work, shared + Sum::kSharedBytes)},
        sum_(bins_.sum.total()),
        squares_(bins_.squares.total()) {}

  template <bool kFinite>
  __device__ __forceinline__ void Add(const Tile& tile, uint32_t /*number*/,
                                      const core::ReducerOptions& options) {
    if constexpr (kFinite) {
      if (--pause_ < 0 && AddQuickly(tile)) return;
    }
    bins_ = AddToBins<kFinite>(bins_, tile, options);
  }

  __device__ __forceinline__ void MakeRoom() {
    bins_.sum.MakeRoom();
    bins_.squares.MakeRoom();
  }

  __device__ __forceinline__ void Finish(const LaunchWork& work) {
    sum_.Drain();
    squares_.Drain();
    if (work.reducers.Has(core::Reducer::kSum)) bins_.sum.Finish(work);
    if (work.reducers.Has(core::Reducer::kSumSquares)) bins_.squares.Finish(work);
  }

 private:
  struct Bins {
    Sum sum;
    Squares squares;
  };

  __device__ __forceinline__ bool AddQuickly(const Tile& tile) {
    DirectedSum sum;
    DirectedSum squares;
#pragma unroll
    for (int i = 0; i < Tile::kPerLane; ++i) {
      const double x = tile.template a<true>(i).x;
      sum.Add(x);
      squares.AddSquare(x);
    }
    const bool exact = __all_sync(kAllLanes, sum.exact() && squares.exact());
    if (exact) {
      sum_.Add(sum.value());
      squares_.Add(squares.value());
    }
    // One tiny value is enough for a failure, but after two in a row the next tiles are likely to
    // fail too.
    pause_ = exact ? -1 : pause_ == -1 ? 16 : 0;
    return exact;
  }

  // Out of line, so that the quick way need keep no element in a register of its own.
  template <bool kFinite>
  __device__ __noinline__ static Bins AddToBins(Bins bins, Tile tile,
                                                const core::ReducerOptions& options) {
    bins.sum.template Add<kFinite>(tile, 0, options);
    bins.squares.template Add<kFinite>(tile, 0, options);
    return bins;
  }

  Bins bins_;
  WarpExpansion<false> sum_;  // These two take the tiles that fit a double.
  WarpExpansion<false> squares_;
  int pause_ = -1;  // How many tiles to pass over before the next try, or -1 after a success.
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_WHOLE_SHORT_MOMENTS_CUH_
