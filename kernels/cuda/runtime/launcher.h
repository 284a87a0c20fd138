// Queues kernels on a stream.

#ifndef WARPFOLD_KERNELS_CUDA_RUNTIME_LAUNCHER_H_
#define WARPFOLD_KERNELS_CUDA_RUNTIME_LAUNCHER_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/cuda/runtime/device.h"
#include "kernels/cuda/runtime/handles.h"

namespace warpfold::cuda {

struct Grid {
  int64_t blocks = 0;
  int threads = kBlockSize;
  int shared_bytes = 0;

  // For kernels that loop over `count` things: a thread for each, up to a few GPUs' worth.
  static Grid ForEach(int64_t count, int multiprocessors) {
    return {core::Least(core::CeilDiv<int64_t>(count, kBlockSize), int64_t{96} * multiprocessors)};
  }
};

inline bool IsCapturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  Check(cudaStreamIsCapturing(stream, &status), "query a stream").IgnoreError();
  return status != cudaStreamCaptureStatusNone;
}

struct Launcher {
  // The arguments must have exactly the types of the kernel's parameters.
  template <class... Arguments>
  absl::Status operator()(const void* kernel, Grid grid, const Arguments&... arguments) const {
    const void* addresses[] = {static_cast<const void*>(&arguments)...};
    return Check(cudaLaunchKernel(kernel, dim3(grid.blocks), dim3(grid.threads),
                                  const_cast<void**>(addresses), grid.shared_bytes, stream),
                 "launch a kernel");
  }

  // For a kernel that calls AwaitKernelBefore(). Where it can, it starts before that one ends.
  template <class... Arguments>
  absl::Status Early(const void* kernel, Grid grid, const Arguments&... arguments) const {
    // Before CUDA 12.3, a graph cannot record such a launch.
    if (!device.overlaps_kernels || IsCapturing(stream)) return (*this)(kernel, grid, arguments...);
    cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
    overlap.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{dim3(grid.blocks),
                                    dim3(grid.threads),
                                    static_cast<size_t>(grid.shared_bytes),
                                    stream,
                                    &overlap,
                                    1};
    const void* addresses[] = {static_cast<const void*>(&arguments)...};
    return Check(cudaLaunchKernelExC(&config, kernel, const_cast<void**>(addresses)),
                 "launch a kernel");
  }

  Grid ForEach(int64_t count) const { return Grid::ForEach(count, device.multiprocessors); }

  const Device& device;
  cudaStream_t stream;
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_RUNTIME_LAUNCHER_H_
