// Runs a reducer over whole tiles. There is one class for each kind of reducer, and all have:
//   kSharedBytes        the shared memory that a warp must give it;
//   Add<kFinite>(...)   takes in a tile, which with kFinite is known to hold no NaN or infinity;
//   MakeRoom()          to be called before the bins can fill;
//   Finish(work)         merges the warp's result into the work item's state.

#ifndef WARPFOLD_KERNELS_CUDA_WHOLE_TILE_REDUCERS_CUH_
#define WARPFOLD_KERNELS_CUDA_WHOLE_TILE_REDUCERS_CUH_

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/cuda/accumulators/bins.cuh"
#include "kernels/cuda/accumulators/expansion.cuh"
#include "kernels/cuda/accumulators/integer_sum.cuh"
#include "kernels/cuda/accumulators/interval_sum.cuh"
#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/whole/launch_work.h"
#include "kernels/reducers/accumulator.h"
#include "kernels/reducers/reducers.h"

namespace warpfold::cuda {

// Takes in a tile's elements one by one; the tile's first has position `origin`.
template <bool kFinite, class Tile, class R, class Sink>
__device__ __forceinline__ void AddEach(const Tile& tile, int64_t origin,
                                        const core::ReducerOptions& options,
                                        core::Accumulator<R, Sink>& gathered) {
#pragma unroll
  for (int i = 0; i < Tile::kPerLane; ++i) {
    if (R::kKind != core::Kind::kSum && !tile.kept(i)) continue;  // A sum can take the zeros.
    gathered.Add(tile.template a<kFinite>(i), tile.template b<kFinite>(i), origin + Tile::Offset(i),
                 options);
  }
}

// The reducers that an entry of a kernel's list computes.
template <class R>
inline constexpr core::ReducerSet kSetOf{R::kId};

template <class R, class Tile, core::Kind kKind = R::kKind>
class TileReducer;

template <class R, class Tile>
class TileReducer<R, Tile, core::Kind::kCounter> {
 public:
  static constexpr int kSharedBytes = 0;

  __device__ TileReducer(const LaunchWork& /*work*/, std::byte* /*shared*/) {}

  template <bool kFinite>
  __device__ __forceinline__ void Add(const Tile& tile, uint32_t /*number*/,
                                      const core::ReducerOptions& options) {
#pragma unroll
    for (int i = 0; i < Tile::kPerLane; ++i) {
      const auto a = tile.template a<kFinite>(i);
      const auto b = tile.template b<kFinite>(i);
      if (tile.kept(i) && core::TakesPart<R>(a, b, options) && R::Test(a, b, options)) ++count_;
    }
  }

  __device__ void MakeRoom() {}

  __device__ __forceinline__ void Finish(const LaunchWork& work) {
    core::Accumulator<R> gathered{.count = count_};
    Publish(gathered, work);
  }

 private:
  uint32_t count_ = 0;
};

// Only remembers the first tile that holds the best key, and reads it again for the position.
template <class R, class Tile>
class TileReducer<R, Tile, core::Kind::kExtreme> {
 public:
  static constexpr int kSharedBytes = 0;

  __device__ TileReducer(const LaunchWork& /*work*/, std::byte* /*shared*/) {}

  template <bool kFinite>
  __device__ __forceinline__ void Add(const Tile& tile, uint32_t number,
                                      const core::ReducerOptions& options) {
    const core::Word key = BestKey<kFinite>(tile, options);
    if (key > key_ || (kZeroMatters && number_ == kNone)) {
      key_ = key;
      number_ = number;
    }
  }

  __device__ void MakeRoom() {}

  __device__ __forceinline__ void Finish(const LaunchWork& work) {
    const core::Extreme best = TeamBest(core::Extreme::At(number_, key_));
    if (best.key == 0 && !kZeroMatters) return;
    Tile tile;
    tile.Request(work, best.position());
    tile = tile.Take(work, best.position());
    core::Accumulator<R> gathered;
    AddEach<false>(tile, work.chunk.origin + best.position() * Tile::kSize, work.layout.options,
                   gathered);
    Publish(gathered, work);
  }

 private:
  static constexpr bool kOfValues = R::kId == core::Reducer::kMin || R::kId == core::Reducer::kMax;
  // The key 0 stands for no element, except that the ends of the 64-bit integers have it too.
  static constexpr bool kZeroMatters = kOfValues && !core::IsFloat(Tile::kType);
  static constexpr uint32_t kNone = UINT32_MAX;

  template <bool kFinite>
  __device__ __forceinline__ static core::Word BestKey(const Tile& tile,
                                                       const core::ReducerOptions& options) {
    if constexpr (core::IsFloat(Tile::kType) && kOfValues) {
      // The GPU's min and max pass over NaN, and order -0.0 below +0.0, as the keys do.
      using Float = typename Tile::Float;
      Float best = NAN;
      bool any_nan = false;
#pragma unroll
      for (int i = 0; i < Tile::kPerLane; ++i) {
        const Float x = tile.template a<kFinite>(i).x;
        if (tile.kept(i)) best = R::kId == core::Reducer::kMin ? fmin(best, x) : fmax(best, x);
        any_nan |= !kFinite && isnan(x);
      }
      if (any_nan && options.nan != NanPolicy::kSkip) return core::kNanKey;
      const core::Real<Float, true> number{best};
      return isnan(best) ? 0 : R::Key(number, number);
    } else {
      core::Word best = 0;
#pragma unroll
      for (int i = 0; i < Tile::kPerLane; ++i) {
        const auto a = tile.template a<kFinite>(i);
        const auto b = tile.template b<kFinite>(i);
        if (tile.kept(i) && core::TakesPart<R>(a, b, options))
          best = core::Greatest(best, R::Key(a, b));
      }
      return best;
    }
  }

  core::Word key_ = 0;
  uint32_t number_ = kNone;
};

template <class R, class Tile>
class TileReducer<R, Tile, core::Kind::kSum> {
  static constexpr bool kDoubles = Tile::kType == DType::kF64;
  using FloatSink =
      std::conditional_t<kDoubles, WarpExpansion<R::Term::kMultiplies>,
                         std::conditional_t<R::Term::kMultiplies, ProductBins, SumBins>>;
  using Sink = std::conditional_t<core::IsFloat(Tile::kType), FloatSink, IntegerSum>;
  static constexpr core::BitRange kRange = core::Info(Tile::kType).range;
  // The largest that a work item can have.
  static constexpr core::Slot kSlot = core::SumSlot(R::Term::Range(kRange, kRange));
  static constexpr int kTotalBytes = core::CeilDiv(kSlot.words * 8, kVectorBytes) * kVectorBytes;

 public:
  static constexpr int kSharedBytes = kTotalBytes + Sink::kSharedBytes;

  __device__ TileReducer(const LaunchWork& work, std::byte* shared)
      : gathered_{
            Sink(WarpTotal(
                     reinterpret_cast<core::Word*>(shared),
                     Tile::kWidens && work.reducers.Has(R::kId) ? work.layout.slot(R::kId) : kSlot),
                 shared + kTotalBytes)} {}

  __device__ const WarpTotal& total() const { return gathered_.sink.total(); }

  template <bool kFinite>
  __device__ __forceinline__ void Add(const Tile& tile, uint32_t /*number*/,
                                      const core::ReducerOptions& options) {
    if constexpr (kFinite && kDoubles && R::Term::kMultiplies) {
      if (--pause_ < 0 && AddQuickly(tile, options)) return;
    }
    AddEach<kFinite>(tile, 0, options, gathered_);
  }

  __device__ __forceinline__ void MakeRoom() { gathered_.sink.MakeRoom(); }
  __device__ __forceinline__ void Finish(const LaunchWork& work) { Publish(gathered_, work); }

 private:
  // Products of doubles take many steps, which overlap only if no branch parts them. If the tile's
  // terms are too far apart for that, the next few tiles are likely to be so too.
  __device__ __forceinline__ bool AddQuickly(const Tile& tile,
                                             const core::ReducerOptions& options) {
    core::Accumulator<R, IntervalSum<double, true>> quick{};
    AddEach<true>(tile, 0, options, quick);
    const bool exact = __all_sync(kAllLanes, quick.sink.exact());
    if (exact) quick.sink.PourInto(gathered_.sink);
    pause_ = exact ? 0 : 16;
    return exact;
  }

  core::Accumulator<R, Sink> gathered_;
  int pause_ = 0;
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_WHOLE_TILE_REDUCERS_CUH_
