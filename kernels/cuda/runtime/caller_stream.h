// A GPU, as the library uses it. This header needs no CUDA toolkit.

#ifndef WARPFOLD_KERNELS_CUDA_RUNTIME_CALLER_STREAM_H_
#define WARPFOLD_KERNELS_CUDA_RUNTIME_CALLER_STREAM_H_

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "kernels/backend/caller_stream.h"

struct CUstream_st;

namespace warpfold::cuda {

// The first call for a GPU loads the kernels onto it. It fails as NewBackend() does.
absl::StatusOr<std::unique_ptr<core::CallerStream>> OpenStream(int device, CUstream_st* stream);

// The GPU whose memory holds an address. None for host memory, pinned or not.
std::optional<int> DeviceOf(const void* address);

// This thread's current GPU, if there is a driver.
std::optional<int> CurrentGpu();

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_RUNTIME_CALLER_STREAM_H_
