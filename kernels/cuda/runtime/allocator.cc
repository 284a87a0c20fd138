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

}  // namespace

class Allocator::PooledBuffer final : public core::Buffer {
 public:
  PooledBuffer(Allocator& owner, void* data, int64_t bytes)
      : owner_(owner), data_(data), bytes_(bytes) {}
  PooledBuffer(const PooledBuffer&) = delete;
  PooledBuffer& operator=(const PooledBuffer&) = delete;

  // The pool gives memory back to the driver only when a stream is waited for.
  ~PooledBuffer() override {
    cudaSetDevice(owner_.device_);  // As in Releaser.
    cudaFreeAsync(data_, owner_.stream_.get());
    owner_.Resize(-bytes_).IgnoreError();
    cudaStreamSynchronize(owner_.stream_.get());
  }

  std::byte* data() const override { return static_cast<std::byte*>(data_); }

 private:
  Allocator& owner_;
  void* data_;
  int64_t bytes_;
};

absl::StatusOr<std::unique_ptr<Allocator>> Allocator::Create(const Device& device, bool try_pool) {
  std::unique_ptr<Allocator> allocator(new Allocator(device));
  int has_pools = 0;
  WARPFOLD_RETURN_IF_ERROR(
      Check(cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported, device.index),
            "query the GPU"));
  if (try_pool && has_pools != 0) WARPFOLD_RETURN_IF_ERROR(allocator->CreatePool());
  return allocator;
}

absl::Status Allocator::CreatePool() {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device_;
  cudaMemPool_t handle = nullptr;
  WARPFOLD_RETURN_IF_ERROR(Check(cudaMemPoolCreate(&handle, &properties), "create a memory pool"));
  pool_ = Pool(handle, {device_});
  WARPFOLD_ASSIGN_OR_RETURN(stream_, NewStream(device_, /*urgent=*/true));
  return absl::OkStatus();
}

// CUDA's threshold counts the memory in use. With a fixed one, resident data would leave no spare
// memory, and each request would map its own afresh, which takes milliseconds.
absl::Status Allocator::Resize(int64_t change) {
  constexpr int64_t kGranule = 32 << 20;  // Spares most small buffers a call to the driver.
  const std::lock_guard lock(mutex_);
  used_bytes_ += change;
  uint64_t wanted = spare_bytes_ + used_bytes_ / kGranule * kGranule;
  if (wanted == threshold_) return absl::OkStatus();
  WARPFOLD_RETURN_IF_ERROR(
      Check(cudaMemPoolSetAttribute(pool_.get(), cudaMemPoolAttrReleaseThreshold, &wanted),
            "size a memory pool"));
  threshold_ = wanted;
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
  auto buffer = std::make_unique<PooledBuffer>(*this, data, bytes);
  WARPFOLD_RETURN_IF_ERROR(Resize(bytes));
  WARPFOLD_RETURN_IF_ERROR(Check(cudaStreamSynchronize(stream_.get()), "allocate on the GPU"));
  return buffer;
}

}  // namespace warpfold::cuda
