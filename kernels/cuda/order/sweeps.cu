// The kernels that take a visitor over every element.

#include <cstdint>
#include <type_traits>

#include "kernels/backend/passes/sweeps.h"
#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/order/kernels.h"
#include "kernels/cuda/runtime/kernels.h"
#include "kernels/cuda/whole/tile.cuh"
#include "kernels/exact/atomic.h"

namespace warpfold::cuda {
namespace {

// A block's own counters, in shared memory. It sees far fewer than 2^32 elements.
class BlockCounters {
 public:
  __device__ explicit BlockCounters(core::Counters all) : all_(all) {
    for (int i = threadIdx.x; i < all_.count; i += kSweepBlockSize) own()[i] = 0;
    __syncthreads();
  }

  __device__ __forceinline__ void Count(int64_t counter) {
    if (counter >= 0) atomicAdd(&own()[static_cast<int>(counter)], 1U);
  }

  __device__ void Publish() const {
    __syncthreads();
    for (int i = threadIdx.x; i < all_.count; i += kSweepBlockSize) {
      if (own()[i] != 0) core::FetchAdd(&all_.words[i], own()[i]);
    }
  }

 private:
  __device__ static uint32_t* own() {
    extern __shared__ uint32_t block_counters[];
    return block_counters;
  }

  core::Counters all_;
};

// Counts in global memory. A thread saves up its repeats, so that equal data does not make all
// threads queue for one word.
class GlobalCounters {
 public:
  __device__ explicit GlobalCounters(core::Counters all) : words_(all.words) {}

  __device__ __forceinline__ void Count(int64_t counter) {
    if (counter < 0) return;
    if (counter != last_) Publish();
    last_ = counter;
    ++repeats_;
  }

  __device__ __forceinline__ void Publish() {
    if (repeats_ > 0) core::FetchAdd(&words_[last_], repeats_);
    repeats_ = 0;
  }

 private:
  core::Word* words_;
  int64_t last_ = -1;
  core::Word repeats_ = 0;
};

// Calls visit(stored, index) for every element, reading the aligned part several vectors ahead.
template <class Stored, class Visit>
__device__ __forceinline__ void ForEachStored(const core::DeviceChunk& chunk, Visit visit) {
  constexpr int kPerVector = kVectorBytes / sizeof(Stored);
  // As in a tile, no more than 16 elements, so that the unrolled code stays short.
  constexpr int kInFlight = core::Least(4, 16 / kPerVector);
  const auto head = core::Least<int64_t>(
      chunk.count, -reinterpret_cast<uintptr_t>(chunk.a) % kVectorBytes / sizeof(Stored));
  const int64_t vectors = (chunk.count - head) / kPerVector;
  const int64_t tail = head + vectors * kPerVector;
  ForEachInGrid(0, head + chunk.count - tail, [&](int64_t i) {
    const int64_t index = i < head ? i : tail + i - head;
    visit(core::LoadStored<Stored>(chunk.a, index), index);
  });

  const auto* const body = reinterpret_cast<const uint4*>(chunk.a + head * sizeof(Stored));
  const int64_t step = int64_t{gridDim.x} * kSweepBlockSize;
  uint4 ahead[kInFlight] = {};
  int64_t next = int64_t{blockIdx.x} * kSweepBlockSize + threadIdx.x;
#pragma unroll
  for (int i = 0; i < kInFlight; ++i) {
    if (next + i * step < vectors) ahead[i] = __ldg(body + next + i * step);
  }
  while (next < vectors) {
#pragma unroll
    for (int v = 0; v < kInFlight; ++v, next += step) {
      if (next >= vectors) break;
      const uint4 vector = ahead[v];
      if (next + kInFlight * step < vectors) ahead[v] = __ldg(body + next + kInFlight * step);
#pragma unroll
      for (int i = 0; i < kPerVector; ++i)
        visit(Unpack<Stored>(vector, i), head + next * kPerVector + i);
    }
  }
}

template <class Visitor>
__global__ void __launch_bounds__(kSweepBlockSize, kSweepBlocksPerMultiprocessor)
    TunedSweep(const __grid_constant__ core::Members members, Visitor visitor, core::Counters all) {
  BlockCounters counters(all);
  const bool skips = members.skips();
  visitor.Start();
  core::VisitElement(members.layout.a, [&]<class E>(E element) {
    ForEachStored<typename E::Stored>(members.chunk, [&](auto stored, int64_t index) {
      if (!skips || !core::IsNan(element, stored))
        counters.Count(visitor(element, stored, index, 0));
    });
  });
  visitor.Finish();
  counters.Publish();
}

template <class Counters, class Visitor>
__device__ __forceinline__ void SweepWith(const core::Members& members, Visitor& visitor,
                                          Counters counters) {
  visitor.Start();
  ForEachInGrid(0, members.chunk.count, [&](int64_t i) {
    const int64_t group = members.GroupOf(i);
    if (group < 0) return;
    counters.Count(core::VisitElement(members.layout.a, [&]<class E>(E element) {
      return visitor(element, core::LoadStored<typename E::Stored>(members.chunk.a, i), i, group);
    }));
  });
  visitor.Finish();
  counters.Publish();
}

template <class Visitor>
__global__ void __launch_bounds__(kSweepBlockSize, kSweepBlocksPerMultiprocessor)
    AnySweep(const __grid_constant__ core::Members members, Visitor visitor, core::Counters all) {
  if (all.count <= core::Counters::kFast) {
    SweepWith(members, visitor, BlockCounters(all));
  } else {
    SweepWith(members, visitor, GlobalCounters(all));
  }
}

}  // namespace

template <class Visitor>
const void* SweepKernel([[maybe_unused]] bool tuned) {
  if constexpr (!std::is_same_v<Visitor, core::WriteTerms>) {  // That one serves only groups.
    if (tuned) return reinterpret_cast<const void*>(&TunedSweep<Visitor>);
  }
  return reinterpret_cast<const void*>(&AnySweep<Visitor>);
}

template const void* SweepKernel<core::CountBins>(bool);
template const void* SweepKernel<core::FindRange>(bool);
template const void* SweepKernel<core::CountDigits>(bool);
template const void* SweepKernel<core::CountTies>(bool);
template const void* SweepKernel<core::Collect>(bool);
template const void* SweepKernel<core::WriteTerms>(bool);
template const void* SweepKernel<core::SumTerms>(bool);

}  // namespace warpfold::cuda
