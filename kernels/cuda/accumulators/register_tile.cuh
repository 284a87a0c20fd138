// A few of a lane's elements in its registers, widened to float or double. All their loads are in
// flight at once, and share one switch over the stored type.

#ifndef WARPFOLD_KERNELS_CUDA_ACCUMULATORS_REGISTER_TILE_CUH_
#define WARPFOLD_KERNELS_CUDA_ACCUMULATORS_REGISTER_TILE_CUH_

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/cuda/accumulators/stride.cuh"
#include "kernels/cuda/runtime/kernels.h"
#include "kernels/exact/element.h"
#include "kernels/reducers/device_chunk.h"

namespace warpfold::cuda {

// A set of a stride's first turns, with bit i for turn i.
using TurnSet = uint32_t;

__device__ __forceinline__ bool Has(TurnSet set, int turn) { return (set >> turn & 1) != 0; }

// Starts to bring an element into the L2 cache.
__device__ __forceinline__ void Prefetch(DType dtype, const std::byte* data, int64_t index) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(data + index * core::ElementBytes(dtype)));
}

// The first kCount turns of a stride. Those beyond its end are zero.
template <class Float, int kCount>
struct RegisterTile {
  Float x[kCount];

  // `Float` must hold the type.
  __device__ __forceinline__ static RegisterTile Load(DType dtype, const std::byte* data,
                                                      Stride stride) {
    if (dtype != kTypeOf<Float> || stride.order != nullptr) return Widen(dtype, data, stride);
    const Float* next = reinterpret_cast<const Float*>(data) + stride.first;
    RegisterTile loaded{};
#pragma unroll
    for (int i = 0; i < kCount; ++i, next += stride.step) {
      if (i == kCount / 2 && stride.turns <= i) break;
      if (i < stride.turns) loaded.x[i] = __ldg(next);
    }
    return loaded;
  }

  __device__ __forceinline__ TurnSet Nans() const {
    TurnSet nans = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) nans |= x[i] != x[i] ? 1U << i : 0;
    return nans;
  }

  __device__ __forceinline__ void Zero(TurnSet turns) {
    if (turns == 0) return;
#pragma unroll
    for (int i = 0; i < kCount; ++i) x[i] = Has(turns, i) ? 0 : x[i];
  }

 private:
  __device__ __noinline__ static RegisterTile Widen(DType dtype, const std::byte* data,
                                                    Stride stride) {
    uint32_t steps[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) steps[i] = i;
    if (stride.order != nullptr) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) steps[i] = i < stride.turns ? stride.Steps(i) : 0;
    }
    RegisterTile widened{};
    core::VisitElement(dtype, [&]<class E>(E) {
      using Stored = typename E::Stored;
      if constexpr (core::kHolds<Float, E>) {
        const Stored* const first = reinterpret_cast<const Stored*>(data) + stride.first;
        Stored stored[kCount];
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
          stored[i] = i < stride.turns ? __ldg(first + steps[i] * stride.step) : Stored{};
        }
#pragma unroll
        for (int i = 0; i < kCount; ++i) widened.x[i] = E::Widen(stored[i]);
      }
    });
    return widened;
  }
};

// Those of a stride's first eight turns that the filter drops.
__device__ __noinline__ inline TurnSet DroppedOfEight(const core::Layout& layout,
                                                      const core::DeviceChunk& chunk,
                                                      Stride stride) {
  constexpr int kCount = 8;
  const core::Filter filter = layout.filter;
  int64_t rows[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) rows[i] = stride[core::Least(i, stride.turns - 1)];
  if (filter.columns != 1) {
#pragma unroll
    for (int64_t& row : rows) row = FilterRow(layout, chunk, row);
  }
  return core::VisitElement(filter.dtype, [&]<class E>(E) {
    typename E::Stored stored[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      stored[i] = core::LoadStored<typename E::Stored>(chunk.filter, rows[i]);
    }
    TurnSet dropped = 0;
    if (filter.bounded) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        dropped |= filter.Keeps(core::Decode<E>(stored[i])) ? 0 : 1U << i;
      }
    } else {
#pragma unroll
      for (int i = 0; i < kCount; ++i) dropped |= E::Widen(stored[i]) != 0 ? 0 : 1U << i;
    }
    return dropped;
  });
}

// Those of a stride's first kCount turns that the filter, if there is one, drops. It may name some
// beyond the stride's end.
template <int kCount>
__device__ __forceinline__ TurnSet Dropped(const core::Layout& layout,
                                           const core::DeviceChunk& chunk, Stride stride) {
  TurnSet dropped = 0;
  if (!layout.filter.active) return dropped;
#pragma unroll 1
  for (int turn = 0; turn < kCount && stride.turns > 0; turn += 8, stride.Skip(8)) {
    dropped |= DroppedOfEight(layout, chunk, stride) << turn;
  }
  return dropped;
}

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_ACCUMULATORS_REGISTER_TILE_CUH_
