// Stands in for the CUDA back end in a build without nvcc.

#include "kernels/cuda/runtime/cuda_backend.h"

namespace warpfold::cuda {

absl::StatusOr<std::unique_ptr<core::Backend>> NewBackend(const BackendOptions& /*options*/) {
  return absl::FailedPreconditionError("this build has no CUDA back end; build with nvcc on PATH");
}

}  // namespace warpfold::cuda
