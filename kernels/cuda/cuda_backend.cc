#include "kernels/cuda/cuda_backend.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "kernels/core/status_macros.h"
#include "kernels/cuda/cuda_lane.h"
#include "kernels/cuda/device.h"
#include "kernels/cuda/handles.h"
#include "kernels/cuda/staging.h"

namespace warpfold::cuda {
namespace {

class CudaBuffer final : public core::Buffer {
 public:
  explicit CudaBuffer(DeviceMemory memory) : memory_(std::move(memory)) {}

  const std::byte* data() const override { return memory_.get(); }

 private:
  DeviceMemory memory_;
};

class CudaBackend final : public core::Backend {
 public:
  CudaBackend(Device device, int64_t staging_bytes)
      : device_(std::move(device)),
        info_{.name = "cuda",
              .device = device_.name,
              .memory_bytes = device_.memory_bytes,
              .pinned_bytes_per_lane = staging_bytes} {}

  const core::BackendInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<core::Lane>> NewLane() override {
    WARPFOLD_RETURN_IF_ERROR(device_.Select());
    WARPFOLD_ASSIGN_OR_RETURN(Staging staging, Staging::Create(info_.pinned_bytes_per_lane));
    return std::make_unique<CudaLane>(device_, std::move(staging));
  }

  absl::StatusOr<std::unique_ptr<core::Buffer>> Upload(std::span<const std::byte> data) override {
    WARPFOLD_RETURN_IF_ERROR(device_.Select());
    WARPFOLD_ASSIGN_OR_RETURN(DeviceMemory memory, AllocateDevice(data.size()));
    // A plain cudaMemcpy may return before the data has landed, and lanes do not wait for it.
    WARPFOLD_RETURN_IF_ERROR(Check(cudaMemcpyAsync(memory.get(), data.data(), data.size(),
                                                   cudaMemcpyHostToDevice, cudaStreamPerThread),
                                   "copy to the GPU"));
    WARPFOLD_RETURN_IF_ERROR(Check(cudaStreamSynchronize(cudaStreamPerThread), "copy to the GPU"));
    return std::make_unique<CudaBuffer>(std::move(memory));
  }

 private:
  Device device_;
  core::BackendInfo info_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<core::Backend>> NewBackend(const BackendOptions& options) {
  if (options.staging_bytes < kMinStagingBytes) {
    return absl::InvalidArgumentError(
        absl::StrFormat("a staging buffer needs at least %d bytes, not %d", kMinStagingBytes,
                        options.staging_bytes));
  }
  WARPFOLD_ASSIGN_OR_RETURN(Device device, Device::Open(options.device));
  return std::make_unique<CudaBackend>(std::move(device), options.staging_bytes);
}

}  // namespace warpfold::cuda
