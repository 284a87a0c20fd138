#include "kernels/cuda/runtime/cuda_backend.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "kernels/cuda/runtime/allocator.h"
#include "kernels/cuda/runtime/cuda_worker.h"
#include "kernels/cuda/runtime/device.h"
#include "kernels/cuda/runtime/handles.h"
#include "kernels/cuda/runtime/staging.h"
#include "kernels/types/status_macros.h"

namespace warpfold::cuda {
namespace {

class CudaBackend final : public core::Backend {
 public:
  CudaBackend(Device device, std::unique_ptr<Allocator> allocator, int64_t staging_bytes)
      : device_(std::move(device)),
        allocator_(std::move(allocator)),
        info_{.name = "cuda",
              .device = device_.name,
              .memory_bytes = device_.memory_bytes,
              .pinned_bytes_per_worker = staging_bytes,
              .groups = CudaWorker::Tuning(staging_bytes)} {}

  const core::BackendInfo& info() const override { return info_; }

  absl::StatusOr<int64_t> Probe() override {
    WARPFOLD_RETURN_IF_ERROR(device_.Select());
    // This stream is idle, so the wait returns at once: with the context's error, if it has one.
    WARPFOLD_RETURN_IF_ERROR(Check(cudaStreamSynchronize(cudaStreamPerThread), "reach the GPU"));
    size_t free = 0;
    size_t total = 0;
    WARPFOLD_RETURN_IF_ERROR(Check(cudaMemGetInfo(&free, &total), "reach the GPU"));
    return static_cast<int64_t>(total - free);
  }

  absl::StatusOr<std::unique_ptr<core::Worker>> NewWorker() override {
    WARPFOLD_RETURN_IF_ERROR(device_.Select());
    WARPFOLD_ASSIGN_OR_RETURN(Staging staging,
                              Staging::Create(device_.index, info_.pinned_bytes_per_worker));
    return std::make_unique<CudaWorker>(device_, std::move(staging));
  }

  absl::StatusOr<std::unique_ptr<core::Buffer>> Upload(std::span<const std::byte> data) override {
    WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<core::Buffer> buffer, Allocate(std::ssize(data)));
    // A plain cudaMemcpy may return before the data has landed, and workers do not wait for it.
    WARPFOLD_RETURN_IF_ERROR(Check(cudaMemcpyAsync(buffer->data(), data.data(), data.size(),
                                                   cudaMemcpyHostToDevice, cudaStreamPerThread),
                                   "copy to the GPU"));
    WARPFOLD_RETURN_IF_ERROR(Check(cudaStreamSynchronize(cudaStreamPerThread), "copy to the GPU"));
    return buffer;
  }

  absl::StatusOr<std::unique_ptr<core::Buffer>> Allocate(int64_t bytes) override {
    WARPFOLD_RETURN_IF_ERROR(device_.Select());
    return allocator_->Allocate(bytes);
  }

 private:
  Device device_;
  std::unique_ptr<Allocator> allocator_;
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
  WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<Allocator> allocator,
                            Allocator::Create(device, options.memory_pool));
  return std::make_unique<CudaBackend>(std::move(device), std::move(allocator),
                                       options.staging_bytes);
}

}  // namespace warpfold::cuda
