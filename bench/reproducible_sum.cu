#include <cub/device/device_reduce.cuh>
#include <cub/version.cuh>

#include "bench/reproducible_sum.h"

namespace warpfold::bench {

#if CUB_VERSION >= 300100

namespace {

// CUB takes its scratch from the default pool, which would give it back to the driver at each wait.
cudaError_t KeepPoolMemory() {
  cudaMemPool_t pool = nullptr;
  if (const cudaError_t error = cudaDeviceGetDefaultMemPool(&pool, 0)) return error;
  uint64_t threshold = UINT64_MAX;
  return cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold);
}

template <class T>
cudaError_t SumOf(const std::byte* data, int32_t count, std::byte* result) {
  namespace execution = ::cuda::execution;
  return cub::DeviceReduce::Sum(reinterpret_cast<const T*>(data), reinterpret_cast<T*>(result),
                                count, execution::require(execution::determinism::gpu_to_gpu));
}

}  // namespace

cudaError_t ReproducibleSum(const std::byte* data, DType dtype, int32_t count, std::byte* result) {
  static const cudaError_t kKept = KeepPoolMemory();
  if (kKept != cudaSuccess) return kKept;
  const cudaError_t launch =
      dtype == DType::kF64 ? SumOf<double>(data, count, result) : SumOf<float>(data, count, result);
  return launch != cudaSuccess ? launch : cudaStreamSynchronize(nullptr);
}

#else

cudaError_t ReproducibleSum(const std::byte* /*data*/, DType /*dtype*/, int32_t /*count*/,
                            std::byte* /*result*/) {
  return cudaErrorNotSupported;
}

#endif

}  // namespace warpfold::bench
