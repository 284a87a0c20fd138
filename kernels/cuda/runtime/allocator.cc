#include "kernels/cuda/runtime/allocator.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/types/status_macros.h"

namespace warpfold::cuda {
namespace {

class PlainBuffer final : public core::Buffer {
 public:
  explicit PlainBuffer(DeviceMemory memory) : memory_(std::move(memory)) {}

  std::byte* data() const override { return memory_.get(); }

 private:
  DeviceMemory memory_;
};

class PooledBuffer final : public core::Buffer {
 public:
  PooledBuffer(void* data, int device, cudaStream_t stream)
      : data_(data), device_(device), stream_(stream) {}
  PooledBuffer(const PooledBuffer&) = delete;
  PooledBuffer& operator=(const PooledBuffer&) = delete;

  // The pool gives memory back to the driver only when a stream is waited for.
  ~PooledBuffer() override {
    cudaSetDevice(device_);  // As in Releaser.
    cudaFreeAsync(data_, stream_);
    cudaStreamSynchronize(stream_);
  }

  std::byte* data() const override { return static_cast<std::byte*>(data_); }

 private:
  void* data_;
  int device_;
  cudaStream_t stream_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Allocator>> Allocator::Create(const Device& device, bool try_pool) {
  std::unique_ptr<Allocator> allocator(new Allocator(device.index));
  int has_pools = 0;
  WARPFOLD_RETURN_IF_ERROR(
      Check(cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported, device.index),
            "query the GPU"));
  if (try_pool && has_pools != 0) {
    WARPFOLD_RETURN_IF_ERROR(allocator->CreatePool(device.memory_bytes / 16));
  }
  return allocator;
}

absl::Status Allocator::CreatePool(uint64_t kept_bytes) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device_;
  cudaMemPool_t handle = nullptr;
  WARPFOLD_RETURN_IF_ERROR(Check(cudaMemPoolCreate(&handle, &properties), "create a memory pool"));
  pool_ = Pool(handle, {device_});
  WARPFOLD_RETURN_IF_ERROR(
      Check(cudaMemPoolSetAttribute(handle, cudaMemPoolAttrReleaseThreshold, &kept_bytes),
            "size a memory pool"));
  WARPFOLD_ASSIGN_OR_RETURN(stream_, NewStream(device_));
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<core::Buffer>> Allocator::Allocate(int64_t bytes) {
  bytes = std::max<int64_t>(bytes, 1);
  if (pool_ == nullptr) {
    WARPFOLD_ASSIGN_OR_RETURN(DeviceMemory memory, AllocateDevice(device_, bytes));
    return std::make_unique<PlainBuffer>(std::move(memory));
  }
  void* data = nullptr;
  WARPFOLD_RETURN_IF_ERROR(Check(cudaMallocFromPoolAsync(&data, bytes, pool_.get(), stream_.get()),
                                 absl::StrCat("allocate ", bytes, " bytes on the GPU")));
  auto buffer = std::make_unique<PooledBuffer>(data, device_, stream_.get());
  WARPFOLD_RETURN_IF_ERROR(Check(cudaStreamSynchronize(stream_.get()), "allocate on the GPU"));
  return buffer;
}

}  // namespace warpfold::cuda
