// Random arrays made on the GPU, and the inexact kernels that ours are timed against. Each function
// waits for its work.

#ifndef WARPFOLD_BENCH_DEVICE_DATA_H_
#define WARPFOLD_BENCH_DEVICE_DATA_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "kernels/types/dtypes.h"

namespace warpfold::bench {

enum class Spread : uint8_t {
  kNormal,   // Standard normal.
  kHeavy,    // +-e^(4z), for a standard normal z.
  kWide,     // Even over all exponents but the top and bottom few.
  kSmall,    // Normal with a deviation of 0.02, as a network's weights are.
  kHalfNan,  // Normal, with NaN in a random half of the places.
  kSparse,   // Normal in a random tenth of the places, and otherwise zero.
  kSorted,   // Normal, in ascending order.
};

enum class KeySpread : uint8_t {
  kEven,
  kSorted,
  kZipf,  // Key k has a probability that falls as 1 / k.
};

// Integer types get random bits, whatever the spread.
cudaError_t Fill(std::byte* data, DType dtype, int64_t count, Spread spread, uint64_t seed);

// CUB's sum of `bytes` of f64 or, for any other type, f32. `result` is 8 bytes of pinned memory,
// and `scratch` is kCubScratchBytes on the device.
inline constexpr size_t kCubScratchBytes = size_t{1} << 20;
cudaError_t CubSum(const std::byte* data, DType dtype, int64_t bytes, std::byte* scratch,
                   std::byte* result);

// Keys in [0, groups).
cudaError_t FillKeys(int32_t* keys, int64_t count, int32_t groups, KeySpread spread);

// Clears `totals`, and adds each f32 or f64 value to its key's total with atomicAdd. A key serves
// `columns` values: one, or three of f64.
cudaError_t RacyScatterAdd(const std::byte* values, DType dtype, const int32_t* keys, int64_t count,
                           int32_t groups, int columns, std::byte* totals);

// The same for up to 4,096 groups, where each block first adds in shared memory. `count` is a
// multiple of four.
cudaError_t GatheredScatterAdd(const float* values, const int32_t* keys, int64_t count,
                               int32_t groups, float* totals);

}  // namespace warpfold::bench

#endif  // WARPFOLD_BENCH_DEVICE_DATA_H_
