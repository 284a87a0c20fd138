#include "kernels/cuda/whole/pieces.h"

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/cuda/accumulators/register_tile.cuh"
#include "kernels/cuda/whole/launch_work.h"
#include "kernels/cuda/whole/tile_reducers.cuh"

namespace warpfold::cuda {
namespace {

template <class Float>
constexpr int kPerLane = 64 / sizeof(Float);
template <class Float>
constexpr int kTileSize = kPerLane<Float> * kWarpSize;

template <class Float, class R>
using SinkFor =
    std::conditional_t<std::is_same_v<Float, double>, WarpExpansion<R::Term::kMultiplies>,
                       std::conditional_t<R::Term::kMultiplies, ProductBins, SumBins>>;

// A warp's shared memory has its total, in the form for f64, and then its sink.
template <class R>
constexpr int kTotalBytes = [] {
  constexpr core::BitRange kRange = core::Info(DType::kF64).range;
  return core::CeilDiv(core::SumSlot(R::Term::Range(kRange, kRange)).words * 8, kVectorBytes) *
         kVectorBytes;
}();
template <class Float, class R>
constexpr int kWarpBytes = kTotalBytes<R> + SinkFor<Float, R>::kSharedBytes;

// The tiles of all pieces are numbered in one run, and each warp takes every n-th.
template <class Float>
struct Cursor {
  // Moves on by so many tiles. Returns false at the end of the list.
  __device__ __forceinline__ bool Advance(const PieceList& list, int64_t tiles) {
    start += tiles * kTileSize<Float>;
    for (; piece < list.count && start >= list.pieces[piece].count; ++piece)
      start -=
          core::CeilDiv<int64_t>(list.pieces[piece].count, kTileSize<Float>) * kTileSize<Float>;
    return piece < list.count;
  }

  // As far as the L2 cache.
  __device__ __forceinline__ void Request(const PieceList& list) const {
    const core::Piece& from = list.pieces[piece];
    const int64_t index = start + LaneId() * kPerLane<Float>;
    if (index < from.count) Prefetch(from.dtype, from.data, index);
  }

  __device__ __forceinline__ RegisterTile<Float, kPerLane<Float>> Take(
      const PieceList& list) const {
    const core::Piece& from = list.pieces[piece];
    const auto count = static_cast<int>(core::Least(from.count - start, int64_t{kTileSize<Float>}));
    return RegisterTile<Float, kPerLane<Float>>::Load(
        from.dtype, from.data, {start + LaneId(), kWarpSize, Turns(count, LaneId(), kWarpSize)});
  }

  int piece = 0;
  int64_t start = 0;  // In that piece.
};

template <bool kFinite, class Float, class Gathered>
__device__ __forceinline__ void AddTile(const RegisterTile<Float, kPerLane<Float>>& tile,
                                        const core::ReducerOptions& options, Gathered& gathered) {
#pragma unroll
  for (const Float x : tile.x)
    gathered.Add(core::Real<Float, kFinite>{x}, core::Real<Float, kFinite>{x}, 0, options);
}

template <class Float, class R>
__global__ void __launch_bounds__(kBlockSize, 4)
    ReducePieces(const __grid_constant__ LaunchWork work, const __grid_constant__ PieceList list) {
  constexpr int kTilesPerDrain = kBinCapacity / kPerLane<Float>;
  extern __shared__ uint4 shared[];

  Cursor<Float> next;
  if (!next.Advance(list, WarpInGrid())) return;
  std::byte* const own =
      reinterpret_cast<std::byte*>(shared) + WarpInBlock() * kWarpBytes<Float, R>;
  using Sink = SinkFor<Float, R>;
  core::Accumulator<R, Sink> gathered{
      Sink(WarpTotal(reinterpret_cast<core::Word*>(own), work.layout.slot(R::kId)),
           own + kTotalBytes<R>)};
  bool more = true;
  for (int room = kTilesPerDrain; more; --room) {
    const auto tile = next.Take(list);
    more = next.Advance(list, WarpsInGrid());
    if (more) next.Request(list);
    if (room == 0) {
      gathered.sink.MakeRoom();
      room = kTilesPerDrain;
    }
    // Zero times an infinity or a NaN is NaN.
    Float probe = 0;
#pragma unroll
    for (const Float x : tile.x) probe = fma(x, Float{0}, probe);
    if (__all_sync(kAllLanes, probe == 0)) {
      AddTile<true, Float>(tile, work.layout.options, gathered);
    } else {
      AddTile<false, Float>(tile, work.layout.options, gathered);
    }
  }
  Publish(gathered, work);
}

template <class Float, class R>
PieceKernel KernelOf() {
  static_assert(kWarpBytes<Float, R> * kWarpsPerBlock <= 48 << 10, "More would need an opt-in");
  return {reinterpret_cast<const void*>(&ReducePieces<Float, R>),
          kWarpBytes<Float, R> * kWarpsPerBlock, kTileSize<Float>};
}

}  // namespace

PieceKernel PieceKernelFor(bool squares, bool doubles) {
  using core::reducer::SumAbs;
  using core::reducer::SumSquares;
  if (doubles) return squares ? KernelOf<double, SumSquares>() : KernelOf<double, SumAbs>();
  return squares ? KernelOf<float, SumSquares>() : KernelOf<float, SumAbs>();
}

}  // namespace warpfold::cuda
