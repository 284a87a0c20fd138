#include "kernels/cuda/memory_pool.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "kernels/core/status_macros.h"

namespace warpfold::cuda {
namespace {

class PooledBuffer final : public core::Buffer {
 public:
  PooledBuffer(void* data, cudaStream_t stream) : data_(data), stream_(stream) {}
  PooledBuffer(const PooledBuffer&) = delete;
  PooledBuffer& operator=(const PooledBuffer&) = delete;

  // The pool gives memory back to the driver only when a stream is waited for.
  ~PooledBuffer() override {
    cudaFreeAsync(data_, stream_);
    cudaStreamSynchronize(stream_);
  }

  std::byte* data() const override { return static_cast<std::byte*>(data_); }

 private:
  void* data_;
  cudaStream_t stream_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<MemoryPool>> MemoryPool::Create(const Device& device) {
  std::unique_ptr<MemoryPool> pool(new MemoryPool);
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device.index;
  cudaMemPool_t handle = nullptr;
  WARPFOLD_RETURN_IF_ERROR(Check(cudaMemPoolCreate(&handle, &properties), "create a memory pool"));
  pool->pool_.reset(handle);
  uint64_t kept = device.memory_bytes / 16;
  WARPFOLD_RETURN_IF_ERROR(
      Check(cudaMemPoolSetAttribute(handle, cudaMemPoolAttrReleaseThreshold, &kept),
            "size a memory pool"));
  WARPFOLD_ASSIGN_OR_RETURN(pool->stream_, NewStream());
  return pool;
}

absl::StatusOr<std::unique_ptr<core::Buffer>> MemoryPool::Allocate(int64_t bytes) {
  void* data = nullptr;
  WARPFOLD_RETURN_IF_ERROR(
      Check(cudaMallocFromPoolAsync(&data, std::max<int64_t>(bytes, 1), pool_.get(), stream_.get()),
            absl::StrCat("allocate ", bytes, " bytes on the GPU")));
  auto buffer = std::make_unique<PooledBuffer>(data, stream_.get());
  WARPFOLD_RETURN_IF_ERROR(Check(cudaStreamSynchronize(stream_.get()), "allocate on the GPU"));
  return buffer;
}

}  // namespace warpfold::cuda
