// The kernels for keys: each element is added to its group's state, with integer atomics.
//
// They read the input once for each reducer, which then has the caches to itself. Atomics are
// several times slower on words that are not in the L2 cache, so a large table may take several
// passes, each for a range of groups.

#include <cstdint>
#include <type_traits>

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

// The groups from `first` on.
struct GroupRange {
  const core::ScatterWork& work;
  int64_t first;
  uint32_t groups;

  // How far a group lies from the first, or `groups` if it is not in the range.
  __device__ __forceinline__ uint32_t PlaceOf(int64_t group) const {
    return static_cast<uint32_t>(
        core::Least<uint64_t>(static_cast<uint64_t>(group) - first, groups));
  }
};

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

  // The usual keys take no division and no switch.
  __device__ __forceinline__ static void Locate(const GroupRange& range, Stride stride,
                                                uint32_t (&places)[kCount]) {
    const core::ScatterWork& work = range.work;
    if (work.columns == 1 && stride.turns == kCount) {
      if (work.key_type == DType::kI32) return LocatePlain<int32_t>(range, stride, places);
      if (work.key_type == DType::kI64) return LocatePlain<int64_t>(range, stride, places);
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      places[i] = range.PlaceOf(i < stride.turns ? GroupOf(work, stride[i]) : -1);
    }
  }

 private:
  template <class Key>
  __device__ __forceinline__ static void LocatePlain(const GroupRange& range, Stride stride,
                                                     uint32_t (&places)[kCount]) {
    const core::ScatterWork& work = range.work;
    bool valid = true;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const auto key = static_cast<int64_t>(core::LoadStored<Key>(work.keys, stride[i]));
      valid &= static_cast<uint64_t>(key) < static_cast<uint64_t>(work.key_limit);
      places[i] = range.PlaceOf(key);
    }
#pragma unroll 1
    for (int i = 0; !valid && i < kCount; ++i) GroupOf(work, stride[i]);  // Notes the bad ones.
  }

  __device__ __noinline__ static int64_t GroupOf(const core::ScatterWork& work, int64_t index) {
    return CheckedGroupOf(work, index);
  }
};

// The count and the sum of one array of 64-bit integers, in one pass. Where the groups are few
// enough, the cache's memory holds a count and a 96-bit sum for each, in planes of 32-bit words.
class IntegerScatter {
 public:
  static constexpr core::ReducerSet kReducers{core::Reducer::kCount, core::Reducer::kSum};

  __device__ static bool Suits(const core::ScatterWork& work, ScatterPlan plan) {
    const core::Layout& layout = work.layout;
    return (layout.a == DType::kI64 || layout.a == DType::kU64) && !layout.paired &&
           layout.reducers.Has(core::Reducer::kSum) &&
           work.table.groups <= (kCacheSlotBytes << plan.cache_bits) / (kPlanes * 4);
  }

  // The whole block must call it.
  __device__ __forceinline__ static void Take(const core::ScatterWork& work) {
    constexpr int kCount = WideningScatter::kCount;
    extern __shared__ uint32_t planes[];
    const auto groups = static_cast<uint32_t>(work.table.groups);
    for (uint32_t i = threadIdx.x; i < kPlanes * groups; i += kScatterBlockSize) planes[i] = 0;
    __syncthreads();
    ForEachTile<kCount>(work, [&](Stride stride) {
      const TurnSet dropped = Dropped<kCount>(work.layout, work.chunk, stride);
      uint32_t places[kCount];
      WideningScatter::Locate({work, 0, groups}, stride, places);
      uint64_t values[kCount];
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        values[i] = i < stride.turns ? core::LoadStored<uint64_t>(work.chunk.a, stride[i]) : 0;
      }
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (places[i] < groups && !Has(dropped, i))
          Add(planes + places[i], groups, values[i], work.layout.a == DType::kI64);
        __syncwarp();
      }
    });
    __syncthreads();
    for (uint32_t group = threadIdx.x; group < groups; group += kScatterBlockSize) {
      Flush(planes + group, groups, work.layout, work.table[work.table.EntryOf(group, blockIdx.x)]);
    }
    __syncthreads();
  }

 private:
  // The sum's three words, lowest first, and then the count. The last two cannot overflow.
  static constexpr int kPlanes = 4;
  static_assert(core::kMaxPendingElements < int64_t{1} << 31);

  // Whoever wraps a word carries into the next, so the sum is right once all have finished.
  __device__ __forceinline__ static void Add(uint32_t* words, uint32_t plane, uint64_t bits,
                                             bool is_signed) {
    const auto carry_of = [](uint32_t* word, uint32_t amount) {
      return atomicAdd(word, amount) + amount < amount ? 1U : 0U;
    };
    atomicAdd(words + 3 * plane, 1);
    const int64_t half =
        is_signed ? static_cast<int64_t>(bits) >> 32 : static_cast<int64_t>(bits >> 32);
    const int64_t upper = half + carry_of(words, static_cast<uint32_t>(bits));
    const uint32_t top =
        static_cast<uint32_t>(upper >> 32) + carry_of(words + plane, static_cast<uint32_t>(upper));
    if (top != 0) atomicAdd(words + 2 * plane, top);
  }

  __device__ __forceinline__ static void Flush(const uint32_t* words, uint32_t plane,
                                               const core::Layout& layout, core::Words state) {
    const uint32_t count = words[3 * plane];
    if (count == 0) return;
    if (layout.reducers.Has(core::Reducer::kCount)) {
      GlobalAccess::Add(&state[layout.slot(core::Reducer::kCount).offset], count);
    }
    // The first limb of a sum of integers is worth one.
    const core::Words limbs = state + (layout.slot(core::Reducer::kSum).offset + 1);
    const int64_t digits[] = {words[0], words[plane], static_cast<int32_t>(words[2 * plane])};
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      if (digits[i] != 0) GlobalAccess::Add(&limbs[i], static_cast<core::Word>(digits[i]));
    }
  }
};

template <class Scatter>
__global__ void __launch_bounds__(kScatterBlockSize, 1)
    ScatterKernel(const __grid_constant__ core::ScatterWork work, const ScatterPlan plan) {
  // Even with nothing to add, the bad keys must be found.
  if (work.layout.reducers.empty()) {
    ForEachInGrid(0, work.chunk.count, [&](int64_t i) { CheckedGroupOf(work, i); });
  }
  core::ReducerSet left = work.layout.reducers;
  if (std::is_same_v<Scatter, AnyScatter> && IntegerScatter::Suits(work, plan)) {
    IntegerScatter::Take(work);
    left = left - core::ReducerSet(IntegerScatter::kReducers);
  }
  core::AllReducers::ForEach(left, [&]<class R>(R) {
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
