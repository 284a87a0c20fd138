// The unit of work of the tuned kernels: a stretch of the input that one warp holds in registers.
//
// Both kinds of tile have the same members. A lane sees its elements as a<kFinite>(i) and
// b<kFinite>(i), for a constant i and as a core::Real or an Integer. They lie at Offset(i) in the
// tile, and are zeros unless the filter has kept(i) them. Request() starts to fetch a tile, and
// Take() then gives it.

#ifndef WARPFOLD_KERNELS_CUDA_WHOLE_TILE_CUH_
#define WARPFOLD_KERNELS_CUDA_WHOLE_TILE_CUH_

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/accumulators/integer_sum.cuh"
#include "kernels/cuda/accumulators/register_tile.cuh"
#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/runtime/kernels.h"
#include "kernels/cuda/whole/launch_work.h"
#include "kernels/exact/element.h"

namespace warpfold::cuda {

// A vector's element i, for a constant i.
template <class Stored>
__device__ __forceinline__ Stored Unpack(uint4 vector, int i) {
  const uint32_t words[] = {vector.x, vector.y, vector.z, vector.w};
  const int byte = i * static_cast<int>(sizeof(Stored));
  uint64_t bits = words[byte / 4] >> (byte % 4 * 8);
  // nvcc 12.0 rejects a braced conversion here.
  if constexpr (sizeof(Stored) == 8) bits |= static_cast<uint64_t>(words[byte / 4 + 1]) << 32;
  return core::FromLowBits<Stored>(bits);
}

// For one type, kept as it is stored. The lanes read 16-byte vectors side by side. With kWhole, a
// tile of 16-bit floats is twice as long, for short_moments.cuh.
template <DType kElementType, bool kHasB, bool kWhole = false>
class TypedTile {
  using Element = core::Element<kElementType>;
  using Stored = typename Element::Stored;
  static constexpr int kPerVector = kVectorBytes / sizeof(Stored);
  // 64 bytes a lane, but for the registers' sake at most 16 elements that go to the bins.
  static constexpr int kVectors = core::Least(kHasB ? 2 : 4, (kWhole ? 32 : 16) / kPerVector);

 public:
  using Float = typename Element::Float;
  static constexpr DType kType = kElementType;
  static constexpr bool kWidens = false;
  static constexpr bool kPaired = kHasB;
  static constexpr int kPerLane = kVectors * kPerVector;
  static constexpr int kSize = kPerLane * kWarpSize;
  static_assert(kTunedGranule % kSize == 0);

  __device__ __forceinline__ void Request(const LaunchWork& work, int64_t tile) {
    const core::DeviceChunk& chunk = work.chunk;
    const int64_t first = tile * (kVectors * kWarpSize) + LaneId();
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      a_[v] = __ldg(reinterpret_cast<const uint4*>(chunk.a) + first + v * kWarpSize);
      if (kPaired) b_[v] = __ldg(reinterpret_cast<const uint4*>(chunk.b) + first + v * kWarpSize);
    }
  }

  __device__ __forceinline__ TypedTile Take(const LaunchWork& /*work*/, int64_t /*tile*/) const {
    return *this;
  }

  template <bool kFinite>
  __device__ __forceinline__ auto a(int i) const {
    return At<kFinite>(a_, i);
  }
  template <bool kFinite>
  __device__ __forceinline__ auto b(int i) const {
    return At<kFinite>(kPaired ? b_ : a_, i);
  }
  __device__ __forceinline__ static bool kept(int /*i*/) { return true; }
  __device__ __forceinline__ static int Offset(int i) {
    return (i / kPerVector * kWarpSize + LaneId()) * kPerVector + i % kPerVector;
  }

 private:
  template <bool kFinite>
  __device__ __forceinline__ static auto At(const uint4* vectors, int i) {
    const auto stored = Unpack<Stored>(vectors[i / kPerVector], i % kPerVector);
    if constexpr (kType == DType::kI64) {
      static_assert(!kPaired);
      return Integer{stored};
    } else {
      return core::Real<Float, kFinite>{Element::Widen(stored)};
    }
  }

  uint4 a_[kVectors];
  uint4 b_[kVectors];
};

// For any types that `Wide` holds, at any alignment, with or without a filter.
template <class Wide, bool kHasB>
class WideningTile {
 public:
  using Float = Wide;
  static constexpr DType kType = kTypeOf<Wide>;
  static constexpr bool kWidens = true;
  static constexpr bool kPaired = kHasB;
  static constexpr int kPerLane = 64 / sizeof(Float) / (kPaired ? 2 : 1);
  static constexpr int kSize = kPerLane * kWarpSize;
  static_assert(kTunedGranule % kSize == 0);

  // Only as far as the L2 cache.
  __device__ __forceinline__ static void Request(const LaunchWork& work, int64_t tile) {
    const int64_t index = tile * kSize + LaneId() * kPerLane;
    const core::Layout& layout = work.layout;
    Prefetch(layout.a, work.chunk.a, index);
    if (kPaired) Prefetch(layout.b, work.chunk.b, index);
    if (layout.filter.active && layout.filter.columns == 1) {
      Prefetch(layout.filter.dtype, work.chunk.filter, index);
    }
  }

  __device__ __forceinline__ static WideningTile Take(const LaunchWork& work, int64_t tile) {
    const Stride stride{tile * kSize + LaneId(), kWarpSize, kPerLane};
    WideningTile taken;
    taken.dropped_ = Dropped<kPerLane>(work.layout, work.chunk, stride);
    taken.a_ = Some::Load(work.layout.a, work.chunk.a, stride);
    taken.a_.Zero(taken.dropped_);
    if constexpr (kPaired) {
      taken.b_ = Some::Load(work.layout.b, work.chunk.b, stride);
      taken.b_.Zero(taken.dropped_);
    }
    return taken;
  }

  template <bool kFinite>
  __device__ __forceinline__ core::Real<Float, kFinite> a(int i) const {
    return {a_.x[i]};
  }
  template <bool kFinite>
  __device__ __forceinline__ core::Real<Float, kFinite> b(int i) const {
    return {kPaired ? b_.x[i] : a_.x[i]};
  }
  __device__ __forceinline__ bool kept(int i) const { return !Has(dropped_, i); }
  __device__ __forceinline__ static int Offset(int i) { return i * kWarpSize + LaneId(); }

 private:
  using Some = RegisterTile<Float, kPerLane>;

  Some a_;
  Some b_;
  TurnSet dropped_;
};

// Zero times an infinity or a NaN is NaN, and NaN sticks.
template <class Tile>
__device__ __forceinline__ bool AllFinite(const Tile& tile) {
  using Float = typename Tile::Float;
  Float probe = 0;
  if constexpr (core::IsFloat(Tile::kType)) {
#pragma unroll
    for (int i = 0; i < Tile::kPerLane; ++i) {
      probe = fma(tile.template a<false>(i).x, Float{0}, probe);
      if (Tile::kPaired) probe = fma(tile.template b<false>(i).x, Float{0}, probe);
    }
  }
  return probe == 0;
}

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_WHOLE_TILE_CUH_
