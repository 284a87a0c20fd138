// The tuned kernels: one pass over a long chunk, for a set of reducers fixed at compile time. Each
// kind of tile has a .cu file of its own, so that they compile side by side.

#ifndef WARPFOLD_KERNELS_CUDA_WHOLE_TUNED_REDUCE_CUH_
#define WARPFOLD_KERNELS_CUDA_WHOLE_TUNED_REDUCE_CUH_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/runtime/kernels.h"
#include "kernels/cuda/whole/launch_work.h"
#include "kernels/cuda/whole/pair_products.cuh"
#include "kernels/cuda/whole/short_moments.cuh"
#include "kernels/cuda/whole/tile.cuh"
#include "kernels/cuda/whole/tile_reducers.cuh"
#include "kernels/reducers/reducers.h"

namespace warpfold::cuda {

// The TileReducers of a kernel, side by side.
template <class Tile, class... Rs>
class TileReducers : TileReducer<Rs, Tile>... {
 public:
  static constexpr core::ReducerSet kSet = (kSetOf<Rs> | ...);
  static constexpr int kSharedBytes = (TileReducer<Rs, Tile>::kSharedBytes + ...);

  // Bases are initialized in order, so each takes the next part of the warp's shared memory.
  __device__ TileReducers(const LaunchWork& work, std::byte* shared)
      : TileReducer<Rs, Tile>(work, (shared += TileReducer<Rs, Tile>::kSharedBytes) -
                                        TileReducer<Rs, Tile>::kSharedBytes)... {}

  template <bool kFinite>
  __device__ __forceinline__ void Add(const Tile& tile, uint32_t number,
                                      const core::ReducerOptions& options) {
    (TileReducer<Rs, Tile>::template Add<kFinite>(tile, number, options), ...);
  }

  __device__ __forceinline__ void MakeRoom() { (TileReducer<Rs, Tile>::MakeRoom(), ...); }

  __device__ __forceinline__ void Finish(const LaunchWork& work) {
    (FinishIfWanted<Rs>(work), ...);
  }

 private:
  template <class R>
  __device__ __forceinline__ void FinishIfWanted(const LaunchWork& work) {
    constexpr core::ReducerSet kOwn = kSetOf<R>;
    if (!(work.reducers & kOwn).empty()) TileReducer<R, Tile>::Finish(work);
  }
};

// Each warp takes every n-th tile, and loads the next while it works on the last.
template <class Tile, class Reducers>
__global__ void __launch_bounds__(kBlockSize, 4)
    TunedReduce(const __grid_constant__ LaunchWork work) {
  // A pair makes up to three additions to the bins.
  constexpr int kTilesPerDrain = kBinCapacity / (Tile::kPerLane * (Tile::kPaired ? 3 : 1));
  extern __shared__ uint4 shared[];

  LetNextKernelStart();
  const auto tiles = static_cast<uint32_t>(work.chunk.count / Tile::kSize);
  const auto step = static_cast<uint32_t>(WarpsInGrid());
  auto number = static_cast<uint32_t>(WarpInGrid());
  if (number >= tiles) return;

  Tile next;
  next.Request(work, number);
  Reducers reducers(work,
                    reinterpret_cast<std::byte*>(shared) + WarpInBlock() * Reducers::kSharedBytes);
  for (int room = kTilesPerDrain; number < tiles; number += step, --room) {
    const Tile tile = next.Take(work, number);
    if (number + step < tiles) next.Request(work, number + step);
    if (room == 0) {
      reducers.MakeRoom();
      room = kTilesPerDrain;
    }
    if (!core::IsFloat(Tile::kType) || __all_sync(kAllLanes, AllFinite(tile))) {
      reducers.template Add<true>(tile, number, work.layout.options);
    } else {
      reducers.template Add<false>(tile, number, work.layout.options);
    }
  }
  reducers.Finish(work);
}

// Four more reducers come with every kernel, since they cost nothing in a finite tile.
template <class Tile, class... Rs>
TunedKernel Tune() {
  namespace r = core::reducer;
  using Reducers = TileReducers<Tile, r::Count, r::Nans, r::Infinities, r::FirstNan, Rs...>;
  return {Tile::kType,
          Tile::kWidens,
          Tile::kPaired,
          Reducers::kSet,
          reinterpret_cast<const void*>(&TunedReduce<Tile, Reducers>),
          Reducers::kSharedBytes * kWarpsPerBlock};
}

// For tiles of one array and of two. Pairs of 64-bit integers are too rare to repay their kernels.
template <class One, class Two>
std::vector<TunedKernel> KernelsFor() {
  namespace r = core::reducer;
  std::vector<TunedKernel> kernels = {
      Tune<One, r::Nonzeros, r::Min, r::Max>(),
      Tune<One, r::Sum>(),
      Tune<One, r::SumAbs>(),
  };
  if constexpr (One::kType == DType::kF16 || One::kType == DType::kBF16) {
    kernels.push_back(
        Tune<TypedTile<One::kType, false, true>, r::Nonzeros, r::Min, r::Max, ShortMoments>());
  } else {
    kernels.push_back(Tune<One, r::Nonzeros, r::Min, r::Max, r::Sum, r::SumSquares>());
  }
  if constexpr (core::IsFloat(Two::kType)) {
    kernels.push_back(Tune<Two, r::Dot>());
    kernels.push_back(Tune<Two, r::SumSquaredDiff>());
    kernels.push_back(Tune<Two, r::Mismatches, r::MaxAbsDiff, r::SumAbsDiff>());
  }
  if constexpr (Two::kType == DType::kF32) {
    kernels.push_back(Tune<Two, r::Mismatches, r::MaxAbsDiff, PairProducts>());
  }
  return kernels;
}

template <DType kType>
std::vector<TunedKernel> TunedKernels() {
  return KernelsFor<TypedTile<kType, false>, TypedTile<kType, true>>();
}

template <class Float>
std::vector<TunedKernel> WideningKernels() {
  return KernelsFor<WideningTile<Float, false>, WideningTile<Float, true>>();
}

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_WHOLE_TUNED_REDUCE_CUH_
