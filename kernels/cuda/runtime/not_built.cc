// Stands in for the CUDA back end in a build without nvcc.

#include "kernels/cuda/runtime/caller_stream.h"
#include "kernels/cuda/runtime/cuda_backend.h"

namespace warpfold::cuda {
namespace {

absl::Status NotBuilt() {
  return absl::FailedPreconditionError("this build has no CUDA back end; build with nvcc on PATH");
}

}  // namespace

absl::StatusOr<std::unique_ptr<core::Backend>> NewBackend(const BackendOptions& /*options*/) {
  return NotBuilt();
}

absl::StatusOr<std::unique_ptr<core::CallerStream>> OpenStream(int /*device*/,
                                                               CUstream_st* /*stream*/) {
  return NotBuilt();
}

std::optional<int> DeviceOf(const void* /*address*/) { return std::nullopt; }
std::optional<int> CurrentGpu() { return std::nullopt; }

}  // namespace warpfold::cuda
