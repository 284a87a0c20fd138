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

// An element's group. Negative for a bad key, which it notes if the filter keeps the element.
__device__ __forceinline__ int64_t CheckedGroupOf(const core::ScatterWork& work, int64_t index) {
  const int64_t group = work.GroupOf(index);
  if (group < 0 && Kept(work.layout, work.chunk, index)) work.NoteBadKey(index);
  return group;
}

// One reducer's pass over the groups from `first` on.
template <class R>
struct Pass {
  const core::ScatterWork& work;
  WordCache cache;
  int64_t first;
  uint32_t groups;

  // How far a group lies from the first, or `groups` if it is not in this pass.
  __device__ __forceinline__ uint32_t PlaceOf(int64_t group) const {
    return static_cast<uint32_t>(
        core::Least<uint64_t>(static_cast<uint64_t>(group) - first, groups));
  }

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

// Gives each thread of a block up to kCount elements at a time. All take the same number of turns,
// so that a warp can gather after each element: once lanes have parted around a volatile read, the
// compiler leaves them apart, and the kernel takes five times as long.
template <int kCount, class Body>
__device__ __forceinline__ void ForEachTile(const core::ScatterWork& work, Body body) {
  constexpr int kTile = kCount * kScatterBlockSize;
  for (int64_t first = int64_t{blockIdx.x} * kTile; first < work.chunk.count;
       first += int64_t{gridDim.x} * kTile) {
    const auto left = static_cast<int>(core::Least<int64_t>(work.chunk.count - first, kTile));
    body(Stride{first + threadIdx.x, kScatterBlockSize,
                Turns(left, threadIdx.x, kScatterBlockSize)});
  }
}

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
  static constexpr int kCount = 8;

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

 private:
  // The usual keys take no division and no switch.
  template <class R>
  __device__ __forceinline__ static void Locate(const Pass<R>& pass, Stride stride,
                                                uint32_t (&places)[kCount]) {
    const core::ScatterWork& work = pass.work;
    if (work.columns == 1 && stride.turns == kCount) {
      if (work.key_type == DType::kI32) return LocatePlain<int32_t>(pass, stride, places);
      if (work.key_type == DType::kI64) return LocatePlain<int64_t>(pass, stride, places);
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      places[i] = pass.PlaceOf(i < stride.turns ? GroupOf(work, stride[i]) : -1);
    }
  }

  template <class Key, class R>
  __device__ __forceinline__ static void LocatePlain(const Pass<R>& pass, Stride stride,
                                                     uint32_t (&places)[kCount]) {
    const core::ScatterWork& work = pass.work;
    bool valid = true;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const auto key = static_cast<int64_t>(core::LoadStored<Key>(work.keys, stride[i]));
      valid &= static_cast<uint64_t>(key) < static_cast<uint64_t>(work.key_limit);
      places[i] = pass.PlaceOf(key);
    }
#pragma unroll 1
    for (int i = 0; !valid && i < kCount; ++i) GroupOf(work, stride[i]);  // Notes the bad ones.
  }

  __device__ __noinline__ static int64_t GroupOf(const core::ScatterWork& work, int64_t index) {
    return CheckedGroupOf(work, index);
  }
};

template <class Scatter>
__global__ void __launch_bounds__(kScatterBlockSize, 1)
    ScatterKernel(const __grid_constant__ core::ScatterWork work, const ScatterPlan plan) {
  // Even with nothing to add, the bad keys must be found.
  if (work.layout.reducers.empty()) {
    ForEachInGrid(0, work.chunk.count, [&](int64_t i) { CheckedGroupOf(work, i); });
  }
  core::AllReducers::ForEach(work.layout.reducers, [&]<class R>(R) {
    if constexpr (Scatter::kReducers.Has(R::kId)) {
      // With no groups, one pass still finds the bad keys.
      int64_t first = 0;
      do {
        const auto groups = core::Least<int64_t>(plan.groups_per_pass, work.table.groups - first);
        const Pass<R> pass{
            work, {work.table.words, plan.cache_bits}, first, static_cast<uint32_t>(groups)};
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
