// Device memory for requests. cudaFree would wait for every stream, and a pool need not.

#ifndef WARPFOLD_KERNELS_CUDA_MEMORY_POOL_H_
#define WARPFOLD_KERNELS_CUDA_MEMORY_POOL_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/core/backend.h"
#include "kernels/cuda/device.h"
#include "kernels/cuda/handles.h"

namespace warpfold::cuda {

// Thread-safe. It must outlive its buffers. It keeps up to a sixteenth of the GPU's memory for the
// next request, and returns the rest to the driver.
class MemoryPool {
 public:
  // The device must be selected.
  static absl::StatusOr<std::unique_ptr<MemoryPool>> Create(const Device& device);

  // Any stream may use the buffer at once.
  absl::StatusOr<std::unique_ptr<core::Buffer>> Allocate(int64_t bytes);

 private:
  MemoryPool() = default;

  std::unique_ptr<CUmemPoolHandle_st, Releaser<cudaMemPoolDestroy>> pool_;
  Stream stream_;  // Only allocates and frees, so waiting for it is quick.
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_MEMORY_POOL_H_
