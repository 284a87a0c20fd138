#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <bit>
#include <cub/device/device_reduce.cuh>

#include "bench/device_data.h"
#include "kernels/exact/portable.h"

namespace warpfold::bench {
namespace {

constexpr int kBlocks = 4096;
constexpr int kThreads = 256;
constexpr int kGatherThreads = 1024;
constexpr int kGatherSlots = 4096;

// The output function of SplitMix64.
__device__ uint64_t Hash(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

// In (0, 1).
__device__ double Uniform(uint64_t bits) {
  return (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52;
}

// `place` runs from 0 to 1 along the array.
__device__ double Draw(uint64_t bits, double place, Spread spread, int top_exponent) {
  const double z = normcdfinv(Uniform(bits));
  const double sign = bits % 2 == 0 ? 1 : -1;
  switch (spread) {
    case Spread::kHeavy:
      return sign * exp(4 * z);
    case Spread::kWide:
      return sign * exp2((2 * Uniform(bits) - 1) * (top_exponent - 4));
    case Spread::kSmall:
      return 0.02 * z;
    case Spread::kHalfNan:
      return sign > 0 ? z : NAN;
    case Spread::kSparse:
      return bits % 10 == 0 ? z : 0;
    case Spread::kSorted:
      return normcdfinv(place);
    case Spread::kNormal:
      break;
  }
  return z;
}

__global__ void FillKernel(std::byte* data, DType dtype, int bytes, int top_exponent, int64_t count,
                           Spread spread, uint64_t seed) {
  for (int64_t i = blockIdx.x * kThreads + threadIdx.x; i < count;
       i += int64_t{kBlocks} * kThreads) {
    const uint64_t bits = Hash(Hash(seed) + i * 0x9e3779b97f4a7c15);
    const double x = Draw(bits, (i + 0.5) / count, spread, top_exponent);
    if (dtype == DType::kF64) {
      reinterpret_cast<double*>(data)[i] = x;
    } else if (dtype == DType::kF32) {
      reinterpret_cast<float*>(data)[i] = static_cast<float>(x);
    } else if (dtype == DType::kBF16) {
      reinterpret_cast<__nv_bfloat16*>(data)[i] = __double2bfloat16(x);
    } else if (dtype == DType::kF16) {
      reinterpret_cast<__half*>(data)[i] = __double2half(x);
    } else if (core::IsFloat(dtype)) {
      reinterpret_cast<uint8_t*>(data)[i] = __nv_cvt_double_to_fp8(
          x, __NV_SATFINITE, dtype == DType::kF8E4M3 ? __NV_E4M3 : __NV_E5M2);
    } else if (dtype == DType::kBool) {
      reinterpret_cast<bool*>(data)[i] = x > 0;
    } else {
      memcpy(data + i * bytes, &bits, bytes);
    }
  }
}

template <class T>
cudaError_t CubSumOf(const std::byte* data, int64_t bytes, std::byte* scratch, std::byte* result) {
  size_t scratch_bytes = kCubScratchBytes;
  const auto sum = [&](auto count) {
    return cub::DeviceReduce::Sum(scratch, scratch_bytes, reinterpret_cast<const T*>(data),
                                  reinterpret_cast<T*>(result), count);
  };
  // CUB indexes with the count's type, and should not pay for 64 bits where it need not.
  const int64_t count = bytes / int64_t{sizeof(T)};
  return count <= INT32_MAX ? sum(static_cast<int32_t>(count)) : sum(count);
}

__global__ void FillKeysKernel(int32_t* keys, int64_t count, int32_t groups, KeySpread spread) {
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i >= count) return;
  const uint64_t bits = Hash(Hash(~i));
  int64_t key = bits % groups;
  if (spread == KeySpread::kSorted) key = i * groups / count;
  if (spread == KeySpread::kZipf) key = static_cast<int64_t>(pow(groups, Uniform(bits))) - 1;
  keys[i] = static_cast<int32_t>(key);
}

// With a constant width, the baseline pays for no division.
template <class T, int kColumns>
__global__ void RacyScatterAddKernel(const std::byte* values, const int32_t* keys, int64_t count,
                                     std::byte* totals) {
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i >= count) return;
  atomicAdd(reinterpret_cast<T*>(totals) + int64_t{keys[i / kColumns]} * kColumns + i % kColumns,
            reinterpret_cast<const T*>(values)[i]);
}

// Few groups have several copies of their totals, so that a warp's threads do not contend.
__global__ void __launch_bounds__(kGatherThreads, 2)
    GatheredScatterAddKernel(const float4* values, const int4* keys, int64_t quads, int32_t groups,
                             int copies, float* totals) {
  __shared__ float slots[kGatherSlots];
  for (unsigned i = threadIdx.x; i < kGatherSlots; i += kGatherThreads) slots[i] = 0;
  __syncthreads();

  float* const own = slots + threadIdx.x % copies;
  for (int64_t i = int64_t{blockIdx.x} * kGatherThreads + threadIdx.x; i < quads;
       i += int64_t{gridDim.x} * kGatherThreads) {
    const float4 x = values[i];
    const int4 key = keys[i];
    atomicAdd(&own[key.x * copies], x.x);
    atomicAdd(&own[key.y * copies], x.y);
    atomicAdd(&own[key.z * copies], x.z);
    atomicAdd(&own[key.w * copies], x.w);
  }
  __syncthreads();

  for (int group = static_cast<int>(threadIdx.x); group < groups; group += kGatherThreads) {
    float total = 0;
    for (int copy = 0; copy < copies; ++copy) {
      total +=
          slots[group * copies + ((group + copy) & (copies - 1))];  // Staggered over the banks.
    }
    atomicAdd(&totals[group], total);
  }
}

unsigned BlocksFor(int64_t count) { return core::CeilDiv<int64_t>(count, kThreads); }

cudaError_t Wait(cudaError_t launch) {
  return launch != cudaSuccess ? launch : cudaStreamSynchronize(nullptr);
}

}  // namespace

cudaError_t Fill(std::byte* data, DType dtype, int64_t count, Spread spread, uint64_t seed) {
  const core::DTypeInfo& info = core::Info(dtype);
  FillKernel<<<kBlocks, kThreads>>>(data, dtype, info.bytes, info.range.high, count, spread, seed);
  return Wait(cudaGetLastError());
}

cudaError_t CubSum(const std::byte* data, DType dtype, int64_t bytes, std::byte* scratch,
                   std::byte* result) {
  return Wait(dtype == DType::kF64 ? CubSumOf<double>(data, bytes, scratch, result)
                                   : CubSumOf<float>(data, bytes, scratch, result));
}

cudaError_t FillKeys(int32_t* keys, int64_t count, int32_t groups, KeySpread spread) {
  FillKeysKernel<<<BlocksFor(count), kThreads>>>(keys, count, groups, spread);
  return Wait(cudaGetLastError());
}

cudaError_t RacyScatterAdd(const std::byte* values, DType dtype, const int32_t* keys, int64_t count,
                           int32_t groups, int columns, std::byte* totals) {
  const bool f64 = dtype == DType::kF64;
  if (columns != 1 && !(columns == 3 && f64)) return cudaErrorInvalidValue;
  cudaMemsetAsync(totals, 0, int64_t{groups} * columns * core::Info(dtype).bytes);
  auto* kernel = f64 ? RacyScatterAddKernel<double, 1> : RacyScatterAddKernel<float, 1>;
  if (columns == 3) kernel = RacyScatterAddKernel<double, 3>;
  kernel<<<BlocksFor(count), kThreads>>>(values, keys, count, totals);
  return Wait(cudaGetLastError());
}

cudaError_t GatheredScatterAdd(const float* values, const int32_t* keys, int64_t count,
                               int32_t groups, float* totals) {
  if (groups < 1 || groups > kGatherSlots || count % 4 != 0) return cudaErrorInvalidValue;
  int processors = 0;
  cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0);
  const auto copies = static_cast<int>(std::bit_floor<unsigned>(kGatherSlots / groups));
  cudaMemsetAsync(totals, 0, groups * sizeof(float));
  GatheredScatterAddKernel<<<2 * processors, kGatherThreads>>>(
      reinterpret_cast<const float4*>(values), reinterpret_cast<const int4*>(keys), count / 4,
      groups, copies, totals);
  return Wait(cudaGetLastError());
}

}  // namespace warpfold::bench
