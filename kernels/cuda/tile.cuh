// The unit of work of the tuned kernels: a stretch of the input that one warp holds in registers.

#ifndef WARPFOLD_KERNELS_CUDA_TILE_CUH_
#define WARPFOLD_KERNELS_CUDA_TILE_CUH_

#include <cstddef>
#include <cstdint>

#include "kernels/core/element.h"
#include "kernels/core/run.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/warp.cuh"

namespace warpfold::cuda {

// A vector's element i, for a constant i.
template <class Stored>
__device__ __forceinline__ Stored Unpack(uint4 vector, int i) {
  const uint32_t words[] = {vector.x, vector.y, vector.z, vector.w};
  const int byte = i * static_cast<int>(sizeof(Stored));
  uint64_t bits = words[byte / 4] >> (byte % 4 * 8);
  if constexpr (sizeof(Stored) == 8) bits |= uint64_t{words[byte / 4 + 1]} << 32;
  return core::FromLowBits<Stored>(bits);
}

// A lane's part of a tile, as stored. The lanes read 16-byte vectors side by side.
template <core::DType kElementType, bool kHasB>
class Tile {
  using Element = core::Element<kElementType>;
  using Stored = typename Element::Stored;
  static constexpr int kPerVector = kVectorBytes / sizeof(Stored);
  // 64 bytes a lane, but no more than 16 elements, for the registers' sake.
  static constexpr int kVectors = core::Least(kHasB ? 2 : 4, 16 / kPerVector);

 public:
  using Float = typename Element::Float;
  static constexpr core::DType kType = kElementType;
  static constexpr bool kPaired = kHasB;
  static constexpr int kPerLane = kVectors * kPerVector;
  static constexpr int kSize = kPerLane * kWarpSize;
  static_assert(kTunedGranule % kSize == 0);

  // Starts the loads of tile number `tile` of a run.
  __device__ __forceinline__ void Load(const core::Run& run, int64_t tile) {
    const int64_t first = tile * (kVectors * kWarpSize) + LaneId();
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      a_[v] = __ldg(reinterpret_cast<const uint4*>(run.a) + first + v * kWarpSize);
      if (kPaired) b_[v] = __ldg(reinterpret_cast<const uint4*>(run.b) + first + v * kWarpSize);
    }
  }

  // This lane's element i, for a constant i.
  __device__ __forceinline__ Float a(int i) const { return At(a_, i); }
  __device__ __forceinline__ Float b(int i) const { return At(kPaired ? b_ : a_, i); }

  // Where that element lies in the tile.
  __device__ __forceinline__ static int Offset(int i) {
    return (i / kPerVector * kWarpSize + LaneId()) * kPerVector + i % kPerVector;
  }

  // Zero times an infinity or a NaN is NaN, and NaN sticks.
  __device__ __forceinline__ bool AllFinite() const {
    Float probe = 0;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      probe = fma(a(i), Float{0}, probe);
      if (kPaired) probe = fma(b(i), Float{0}, probe);
    }
    return probe == 0;
  }

 private:
  __device__ __forceinline__ static Float At(const uint4* vectors, int i) {
    return Element::Widen(Unpack<Stored>(vectors[i / kPerVector], i % kPerVector));
  }

  uint4 a_[kVectors];
  uint4 b_[kVectors];
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_TILE_CUH_
