// The back end that runs on an NVIDIA GPU. This header needs no CUDA toolkit.

#ifndef WARPFOLD_KERNELS_CUDA_RUNTIME_CUDA_BACKEND_H_
#define WARPFOLD_KERNELS_CUDA_RUNTIME_CUDA_BACKEND_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"

namespace warpfold::cuda {

inline constexpr int64_t kMinStagingBytes = int64_t{64} << 10;

struct BackendOptions {
  int device = 0;
  // The size of each worker's pinned buffer; at least kMinStagingBytes.
  int64_t staging_bytes = int64_t{8} << 20;
  // False allocates as on a device that has no memory pools.
  bool memory_pool = true;
};

// Fails, and says why, if there is no driver, no such GPU, no code for it in this build, or no
// CUDA in this build at all.
absl::StatusOr<std::unique_ptr<core::Backend>> NewBackend(const BackendOptions& options);

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_RUNTIME_CUDA_BACKEND_H_
