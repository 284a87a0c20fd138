#include "bench/service/pinned_copy.h"

#include <memory>

#include "bench/measure.h"

#ifdef WARPFOLD_HAS_CUDA
#include <cuda_runtime_api.h>
#endif

namespace warpfold::bench {

#ifdef WARPFOLD_HAS_CUDA

absl::StatusOr<std::function<void()>> MakePinnedCopy(size_t bytes) {
  if (int count = 0; cudaGetDeviceCount(&count) != cudaSuccess || count == 0) {
    return absl::UnavailableError("there is no usable GPU");
  }
  const auto check = [](cudaError_t error) {
    if (error != cudaSuccess) Die(cudaGetErrorString(error));
  };
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes));
  const std::shared_ptr<void> host(memory, cudaFreeHost);
  check(cudaMalloc(&memory, bytes));
  const std::shared_ptr<void> device(memory, cudaFree);
  return [=] { check(cudaMemcpy(device.get(), host.get(), bytes, cudaMemcpyHostToDevice)); };
}

#else

absl::StatusOr<std::function<void()>> MakePinnedCopy(size_t /*bytes*/) {
  return absl::UnavailableError("this build has no CUDA");
}

#endif

}  // namespace warpfold::bench
