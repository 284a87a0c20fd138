// The kernels for keys: each element is added to its group's state, with integer atomics.
//
// They read the input once for each reducer, which then has the caches to itself. Atomics are
// several times slower on words that are not in the L2 cache, so a large table may take several
// passes, each for a range of groups.

#include <cstdint>

#include "kernels/backend/work.h"
#include "kernels/cuda/accumulators/atomics.cuh"
#include "kernels/cuda/accumulators/register_tile.cuh"
#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/accumulators/word_cache.cuh"
#include "kernels/cuda/grouped/scatter_tiles.cuh"
#include "kernels/cuda/runtime/kernels.h"
#include "kernels/exact/element.h"
#include "kernels/reducers/accumulator.h"
#include "kernels/reducers/update.h"

namespace warpfold::cuda {
namespace {

// With three spare bits, a float between 2^-9 and 8 takes one atomic instead of up to two. An
// element of a plain sum makes at most two additions, so kMaxPendingElements still fit a limb.
constexpr int kSpareBits = 3;
static_assert(2 * core::kMaxPendingElements << (core::kDigitBits + kSpareBits) <= int64_t{1} << 62);

// One reducer's pass over a range of groups.
template <class R>
struct Pass : GroupRange {
  WordCache cache;

  template <class V>
  __device__ __forceinline__ void Add(int64_t index, uint32_t place, V a, V b) const {
    const core::Layout& layout = work.layout;
    const core::Slot slot = layout.slot(R::kId);
    const int64_t entry = work.table.EntryOf(first + place, blockIdx.x);
    if constexpr (R::kKind == core::Kind::kExtreme) {
      work.Add<R, GlobalAccess>(index, work.table[entry], a, b);
    } else if constexpr (R::kKind == core::Kind::kCounter) {
      if (!core::TakesPart<R>(a, b, layout.options) || !R::Test(a, b, layout.options)) return;
      cache.Add(slot.offset * work.table.entries() + entry, 1);
    } else {
      constexpr bool kPlain = R::kId == core::Reducer::kSum || R::kId == core::Reducer::kSumAbs;
      core::Accumulator<R, CachedSum<kPlain ? kSpareBits : 0>> one{
          {cache, work.table, entry, slot}};
      one.Add(a, b, 0, layout.options);
      if (one.specials != 0) core::Deposit<GlobalAccess>(one, layout, work.table[entry]);
    }
  }
};

// An element at a time, of any types.
struct AnyScatter {
  static constexpr core::ReducerSet kReducers = core::AllReducers::kSet;

  template <class R>
  __device__ __forceinline__ static void Take(const Pass<R>& pass) {
    const core::ScatterWork& work = pass.work;
    ForEachTile<1>(work, [&](Stride stride) {
      if (stride.turns > 0) {
        const Element element = Load(work, stride.first);
        const uint32_t place = pass.PlaceOf(element.group);
        if (place < pass.groups) pass.Add(stride.first, place, element.pair.a, element.pair.b);
      }
      __syncwarp();
    });
  }

 private:
  struct Element {
    core::Pair pair;
    int64_t group;  // Negative if it takes no part.
  };

  __device__ __noinline__ static Element Load(const core::ScatterWork& work, int64_t index) {
    const core::Pair pair = LoadPair(work.layout, work.chunk, index);
    const int64_t group = work.GroupOf(index);
    if (!Kept(work.layout, work.chunk, index)) return {pair, -1};
    if (group < 0) work.NoteBadKey(index);
    return {pair, group};
  }
};

// A register tile at a time, of one array that doubles hold.
struct WideningScatter {
  static constexpr core::ReducerSet kReducers = kOneArrayReducers;
  static constexpr int kCount = kScatterTurns;

  template <class R>
  __device__ __forceinline__ static void Take(const Pass<R>& pass) {
    const core::ScatterWork& work = pass.work;
    ForEachTile<kCount>(work, [&](Stride stride) {
      const TurnSet dropped = Dropped<kCount>(work.layout, work.chunk, stride);
      uint32_t places[kCount];
      Locate(pass, stride, places);
      const auto values = RegisterTile<double, kCount>::Load(work.layout.a, work.chunk.a, stride);
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const core::Real<double> value{values.x[i]};
        if (places[i] < pass.groups && !Has(dropped, i))
          pass.Add(stride[i], places[i], value, value);
        __syncwarp();
      }
    });
  }
};

template <class Scatter>
__global__ void __launch_bounds__(kScatterBlockSize, 1)
    ScatterKernel(const __grid_constant__ core::ScatterWork work, const ScatterPlan plan) {
  // Even with nothing to add, the bad keys must be found.
  if (plan.reducers.empty()) {
    ForEachInGrid(0, work.chunk.count, [&](int64_t i) { CheckedGroupOf(work, i); });
  }
  core::AllReducers::ForEach(plan.reducers, [&]<class R>(R) {
    if constexpr (Scatter::kReducers.Has(R::kId)) {
      // With no groups, one pass still finds the bad keys.
      int64_t first = 0;
      do {
        const auto groups = core::Least<int64_t>(plan.groups_per_pass, work.table.groups - first);
        const Pass<R> pass{{work, first, static_cast<uint32_t>(groups)},
                           {work.table.words, plan.cache_bits}};
        Scatter::Take(pass);
        pass.cache.Flush();
        first += groups;
      } while (first < work.table.groups);
    }
  });
}

}  // namespace

const void* AnyScatterKernel() { return reinterpret_cast<const void*>(&ScatterKernel<AnyScatter>); }
const void* WideningScatterKernel() {
  return reinterpret_cast<const void*>(&ScatterKernel<WideningScatter>);
}

}  // namespace warpfold::cuda
