// The kernel for keys where the groups are few and the terms are integers. A block keeps a total
// for every group in its shared memory, so an element costs about one 32-bit atomic there.

#include "kernels/cuda/grouped/integer_scatter.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "kernels/backend/work.h"
#include "kernels/cuda/accumulators/atomics.cuh"
#include "kernels/cuda/accumulators/register_tile.cuh"
#include "kernels/cuda/grouped/scatter_tiles.cuh"
#include "kernels/cuda/runtime/kernels.h"
#include "kernels/exact/element.h"
#include "kernels/reducers/reducers.h"

namespace warpfold::cuda {
namespace {

// A total has the three words of a sum, lowest first, and a count. A launch has too few rows to
// overflow the sum's top word or the count.
constexpr int kSumPlanes = 3;
constexpr int kTotalBytes = (kSumPlanes + 1) * sizeof(uint32_t);
static_assert(core::kMaxPendingElements < int64_t{1} << 31);

// Modulo 2^64, which holds a product of two integers of 32 bits.
__device__ __forceinline__ void Multiply(uint64_t (&terms)[kScatterTurns], DType dtype,
                                         const std::byte* data, Stride stride) {
  core::VisitElement(dtype, [&]<DType kType>(core::Element<kType>) {
    if constexpr (!core::IsFloat(kType)) {
      using Stored = typename core::Element<kType>::Stored;
      Stored stored[kScatterTurns];
#pragma unroll
      for (int i = 0; i < kScatterTurns; ++i) {
        stored[i] = i < stride.turns ? core::LoadStored<Stored>(data, stride[i]) : Stored{};
      }
#pragma unroll
      for (int i = 0; i < kScatterTurns; ++i) {
        terms[i] *= static_cast<uint64_t>(kType == DType::kBool ? stored[i] != 0 : stored[i]);
      }
    }
  });
}

// Each word of the totals has a plane. Where there is room, a group has a total for each of several
// lanes, which then do not wait for each other. The whole block must construct and flush it.
class Totals {
 public:
  __device__ __forceinline__ Totals(uint32_t groups, int spread_bits)
      : groups_(groups), spread_bits_(spread_bits) {
    for (uint32_t i = threadIdx.x; i < (kSumPlanes + 1) * plane(); i += kScatterBlockSize)
      words()[i] = 0;
    __syncthreads();
  }

  __device__ __forceinline__ void Count(uint32_t group) const {
    atomicAdd(Own(group, 0) + kSumPlanes * plane(), 1);
  }

  // Whoever wraps a word carries into the next, so the sum is right once all have finished.
  __device__ __forceinline__ void Add(uint32_t group, uint64_t term, bool is_signed) const {
    const auto carry_of = [](uint32_t* word, uint32_t amount) {
      return atomicAdd(word, amount) + amount < amount ? 1U : 0U;
    };
    uint32_t* const total = Own(group, 0);
    const int64_t half =
        is_signed ? static_cast<int64_t>(term) >> 32 : static_cast<int64_t>(term >> 32);
    const int64_t upper = half + carry_of(total, static_cast<uint32_t>(term));
    if (upper == 0) return;
    const uint32_t top = static_cast<uint32_t>(upper >> 32) +
                         carry_of(total + plane(), static_cast<uint32_t>(upper));
    if (top != 0) atomicAdd(total + 2 * plane(), top);
  }

  __device__ __forceinline__ void Flush(const core::Table& table, const IntegerPass& pass) const {
    __syncthreads();
    for (uint32_t group = threadIdx.x; group < groups_; group += kScatterBlockSize) {
      const core::Words state = table[table.EntryOf(group, blockIdx.x)];
#pragma unroll 1
      for (int i = 0; i <= kSumPlanes; ++i) {
        core::Word amount = 0;
        for (uint32_t turn = 0; turn < 1U << spread_bits_; ++turn) {
          const uint32_t word = Own(group, turn)[i * plane()];
          amount +=
              i == kSumPlanes - 1 ? static_cast<core::Word>(static_cast<int32_t>(word)) : word;
        }
        if (amount != 0)
          GlobalAccess::Add(&state[i < kSumPlanes ? pass.first_limb + i : pass.count_word], amount);
      }
    }
    __syncthreads();
  }

 private:
  __device__ __forceinline__ static uint32_t* words() {
    extern __shared__ uint32_t total_words[];
    return total_words;
  }

  __device__ __forceinline__ uint32_t plane() const { return groups_ << spread_bits_; }

  // This thread's total of the group, or one that many turns after it.
  __device__ __forceinline__ uint32_t* Own(uint32_t group, uint32_t turn) const {
    return words() + (group << spread_bits_) + ((threadIdx.x + turn) & ((1U << spread_bits_) - 1));
  }

  uint32_t groups_;
  int spread_bits_;
};

__global__ void __launch_bounds__(kScatterBlockSize, 1)
    IntegerScatter(const __grid_constant__ core::ScatterWork work,
                   const __grid_constant__ IntegerScatterPlan plan) {
  const auto groups = static_cast<uint32_t>(work.table.groups);
#pragma unroll 1
  for (int number = 0; number < plan.pass_count; ++number) {
    const IntegerPass& pass = plan.passes[number];
    const Totals totals(groups, plan.spread_bits);
    ForEachTile<kScatterTurns>(work, [&](Stride stride) {
      const TurnSet dropped = Dropped<kScatterTurns>(work.layout, work.chunk, stride);
      uint32_t places[kScatterTurns];
      Locate({work, 0, groups}, stride, places);
      uint64_t terms[kScatterTurns];
#pragma unroll
      for (uint64_t& term : terms) term = 1;
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        if (i < pass.factor_count)
          Multiply(terms, pass.factors[i].dtype, pass.factors[i].data, stride);
      }
#pragma unroll
      for (int i = 0; i < kScatterTurns; ++i) {
        if (places[i] < groups && !Has(dropped, i)) {
          if (pass.count_word >= 0) totals.Count(places[i]);
          if (pass.factor_count > 0) totals.Add(places[i], terms[i], pass.is_signed);
        }
        __syncwarp();
      }
    });
    totals.Flush(work.table, pass);
  }
}

}  // namespace

IntegerScatterPlan IntegerScatterPlan::For(const core::ScatterWork& work, int most_shared_bytes) {
  using core::Reducer;
  const core::Layout& layout = work.layout;
  const int64_t room = most_shared_bytes / kTotalBytes;
  // Which elements count then depends on floats, which this kernel does not read.
  const bool skips = layout.options.nan == NanPolicy::kSkip &&
                     (core::IsFloat(layout.a) || core::IsFloat(layout.b));
  IntegerScatterPlan plan;
  if (skips || work.table.groups > room) return plan;
  while (2 << plan.spread_bits <= kWarpSize && work.table.groups << (plan.spread_bits + 1) <= room)
    ++plan.spread_bits;
  plan.shared_bytes = static_cast<int>(work.table.groups << plan.spread_bits) * kTotalBytes;

  const auto add = [&](Reducer reducer, std::initializer_list<IntegerPass::Factor> factors) {
    IntegerPass pass;
    // The first limb of a sum of integers is worth one.
    pass.first_limb = layout.slot(reducer).offset + 1;
    int bytes = 0;
    for (const IntegerPass::Factor& factor : factors) {
      if (core::IsFloat(factor.dtype)) return;
      pass.factors[pass.factor_count++] = factor;
      pass.is_signed |= !core::IsUnsigned(factor.dtype);
      bytes += core::Info(factor.dtype).bytes;
    }
    // A term must fit 64 bits.
    if (!layout.reducers.Has(reducer) || bytes > int{sizeof(uint64_t)}) return;
    plan.passes[plan.pass_count++] = pass;
    plan.reducers = plan.reducers | core::ReducerSet{reducer};
  };
  const IntegerPass::Factor a{work.chunk.a, layout.a};
  const IntegerPass::Factor b{layout.paired ? work.chunk.b : work.chunk.a, layout.b};
  add(Reducer::kSum, {a});
  add(Reducer::kSumB, {b});
  add(Reducer::kSumSquares, {a, a});
  add(Reducer::kSumSquaresB, {b, b});
  add(Reducer::kDot, {a, b});
  if (layout.reducers.Has(Reducer::kCount)) {
    plan.passes[0].count_word = layout.slot(Reducer::kCount).offset;
    plan.pass_count = std::max(plan.pass_count, 1);
    plan.reducers = plan.reducers | core::ReducerSet{Reducer::kCount};
  }
  return plan;
}

const void* IntegerScatterKernel() { return reinterpret_cast<const void*>(&IntegerScatter); }

}  // namespace warpfold::cuda
