// The tuned kernels: one pass over aligned data of one type, for a set of reducers fixed at compile
// time. Each type has a .cu file of its own, so that they compile side by side.

#ifndef WARPFOLD_KERNELS_CUDA_TUNED_SCAN_CUH_
#define WARPFOLD_KERNELS_CUDA_TUNED_SCAN_CUH_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "kernels/core/reducers.h"
#include "kernels/cuda/job.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/tile.cuh"
#include "kernels/cuda/tile_reducers.cuh"
#include "kernels/cuda/warp.cuh"

namespace warpfold::cuda {

// The TileReducers of a kernel, side by side.
template <class Tile, class... Rs>
class TileReducers : TileReducer<Rs, Tile>... {
 public:
  static constexpr int kSharedBytes = (TileReducer<Rs, Tile>::kSharedBytes + ...);

  // Bases are initialized in order, so each takes the next part of the warp's shared memory.
  __device__ explicit TileReducers(std::byte* shared)
      : TileReducer<Rs, Tile>((shared += TileReducer<Rs, Tile>::kSharedBytes) -
                              TileReducer<Rs, Tile>::kSharedBytes)... {}

  template <bool kFinite>
  __device__ __forceinline__ void Add(const Tile& tile, uint32_t number,
                                      const core::Options& options) {
    (TileReducer<Rs, Tile>::template Add<kFinite>(tile, number, options), ...);
  }

  __device__ __forceinline__ void MakeRoom() { (TileReducer<Rs, Tile>::MakeRoom(), ...); }

  __device__ __forceinline__ void Finish(const Job& job) {
    ((job.reducers.Has(Rs::kId) ? TileReducer<Rs, Tile>::Finish(job) : void()), ...);
  }
};

// Each warp takes every n-th tile, and loads the next while it works on the last.
template <class Tile, class Reducers>
__global__ void __launch_bounds__(kBlockSize, 4) TunedScan(const __grid_constant__ Job job) {
  // A pair makes up to three additions to the bins.
  constexpr int kTilesPerDrain = kBinCapacity / (Tile::kPerLane * (Tile::kPaired ? 3 : 1));
  extern __shared__ uint4 shared[];

  const auto tiles = static_cast<uint32_t>(job.run.count / Tile::kSize);
  const auto step = static_cast<uint32_t>(WarpsInGrid());
  auto number = static_cast<uint32_t>(WarpInGrid());
  if (number >= tiles) return;

  Tile next;
  next.Load(job.run, number);
  Reducers reducers(reinterpret_cast<std::byte*>(shared) + WarpInBlock() * Reducers::kSharedBytes);
  for (int room = kTilesPerDrain; number < tiles; number += step, --room) {
    const Tile tile = next;
    if (number + step < tiles) next.Load(job.run, number + step);
    if (room == 0) {
      reducers.MakeRoom();
      room = kTilesPerDrain;
    }
    if (__all_sync(kAllLanes, tile.AllFinite())) {
      reducers.template Add<true>(tile, number, job.layout.options);
    } else {
      reducers.template Add<false>(tile, number, job.layout.options);
    }
  }
  reducers.Finish(job);
}

// Four more reducers come with every kernel, since they cost nothing in a finite tile.
template <core::DType kType, class... Rs>
TunedKernel Tune() {
  namespace r = core::reducer;
  constexpr bool kPaired = ((Rs::kReads != core::Reads::kA) || ...);
  using T = Tile<kType, kPaired>;
  using Reducers = TileReducers<T, r::Count, r::Nans, r::Infinities, r::FirstNan, Rs...>;
  return {kType, kPaired,
          core::ReducerList<r::Count, r::Nans, r::Infinities, r::FirstNan, Rs...>::kSet,
          reinterpret_cast<const void*>(&TunedScan<T, Reducers>),
          Reducers::kSharedBytes * kWarpsPerBlock};
}

template <core::DType kType>
std::vector<TunedKernel> TunedKernels() {
  namespace r = core::reducer;
  return {
      Tune<kType, r::Nonzeros, r::Min, r::Max>(),
      Tune<kType, r::Sum>(),
      Tune<kType, r::SumAbs>(),
      Tune<kType, r::Nonzeros, r::Min, r::Max, r::Sum, r::SumSquares>(),
      Tune<kType, r::Dot>(),
      Tune<kType, r::SumSquaredDiff>(),
      Tune<kType, r::Mismatches, r::MaxAbsDiff, r::SumAbsDiff>(),
  };
}

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_TUNED_SCAN_CUH_
