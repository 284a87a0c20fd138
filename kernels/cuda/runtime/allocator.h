// Device memory for requests and resident arrays.

#ifndef WARPFOLD_KERNELS_CUDA_RUNTIME_ALLOCATOR_H_
#define WARPFOLD_KERNELS_CUDA_RUNTIME_ALLOCATOR_H_

#include <cstdint>
#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/cuda/runtime/device.h"
#include "kernels/cuda/runtime/handles.h"

namespace warpfold::cuda {

// Thread-safe. It must outlive its buffers, which any thread may destroy.
//
// cudaFree waits for every stream, so it uses a memory pool, which need not. Besides what is in
// use, that keeps about a sixteenth of the GPU's memory for the next request, and returns the rest
// to the driver. A device with no pools, such as a fractional vGPU, gets cudaMalloc and cudaFree.
class Allocator {
 public:
  // The device must be selected, for this and for Allocate().
  static absl::StatusOr<std::unique_ptr<Allocator>> Create(const Device& device, bool try_pool);

  // Any stream may use the buffer at once.
  absl::StatusOr<std::unique_ptr<core::Buffer>> Allocate(int64_t bytes);

 private:
  using Pool = std::unique_ptr<CUmemPoolHandle_st, Releaser<cudaMemPoolDestroy>>;

  class PooledBuffer;

  explicit Allocator(const Device& device)
      : device_(device.index), spare_bytes_(device.memory_bytes / 16) {}

  absl::Status CreatePool();
  // Notes a change of the bytes in use.
  absl::Status Resize(int64_t change);

  const int device_;
  const int64_t spare_bytes_;
  Pool pool_;      // Null if there is none.
  Stream stream_;  // Only allocates from the pool and frees, so waiting for it is quick.

  std::mutex mutex_;
  int64_t used_bytes_ = 0;
  uint64_t threshold_ = 0;  // The size above which the pool shrinks.
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_RUNTIME_ALLOCATOR_H_
