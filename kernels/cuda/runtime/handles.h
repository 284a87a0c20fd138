// Owners of CUDA's handles, and its errors as statuses.

#ifndef WARPFOLD_KERNELS_CUDA_RUNTIME_HANDLES_H_
#define WARPFOLD_KERNELS_CUDA_RUNTIME_HANDLES_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace warpfold::cuda {

// RESOURCE_EXHAUSTED for a lack of memory, and INTERNAL for any other error. `action` completes
// "cannot ...".
absl::Status Check(cudaError_t error, std::string_view action);

// Any thread may release a handle. One that had never selected a device would otherwise open a
// context on GPU 0, so this selects the handle's own, and leaves it selected.
template <auto kRelease>
struct Releaser {
  int device;

  template <class T>
  void operator()(T* handle) const {
    cudaSetDevice(device);
    kRelease(handle);
  }
};

using DeviceMemory = std::unique_ptr<std::byte, Releaser<cudaFree>>;
using PinnedMemory = std::unique_ptr<std::byte, Releaser<cudaFreeHost>>;
using Stream = std::unique_ptr<CUstream_st, Releaser<cudaStreamDestroy>>;

// `device` must be the calling thread's current one.
absl::StatusOr<DeviceMemory> AllocateDevice(int device, size_t bytes);
absl::StatusOr<PinnedMemory> AllocatePinned(int device, size_t bytes);
// The GPU starts the blocks of an urgent stream before those that wait on any other.
absl::StatusOr<Stream> NewStream(int device, bool urgent = false);

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_RUNTIME_HANDLES_H_
