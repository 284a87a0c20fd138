#include "kernels/cuda/runtime/caller_stream.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/cuda/runtime/cuda_backend.h"
#include "kernels/cuda/runtime/cuda_worker.h"
#include "kernels/cuda/runtime/device.h"
#include "kernels/cuda/runtime/handles.h"
#include "kernels/types/status_macros.h"

namespace warpfold::cuda {
namespace {

// Negative if there is no driver.
int CurrentDevice() {
  int device = -1;
  return Check(cudaGetDevice(&device), "find the current GPU").ok() ? device : -1;
}

// Both leave any error to the call that follows.
int SwitchTo(int device) {
  const int before = CurrentDevice();
  if (before >= 0 && before != device) Check(cudaSetDevice(device), "select a GPU").IgnoreError();
  return before;
}

void SwitchBack(int device, int before) {
  if (before >= 0 && before != device) Check(cudaSetDevice(before), "select a GPU").IgnoreError();
}

// Without a driver that starts, all memory is the host's. Once a GPU is in use, an address that
// cannot be looked up counts as its own, so that the run reports CUDA's error and the CPU never
// follows the address.
cudaPointerAttributes AttributesOf(const void* address) {
  cudaPointerAttributes attributes{};
  if (Check(cudaPointerGetAttributes(&attributes, address), "look up an address").ok())
    return attributes;
  const int device = CurrentDevice();
  return {.type = device < 0 ? cudaMemoryTypeUnregistered : cudaMemoryTypeDevice, .device = device};
}

// From a stream's pool, or if it has no stream, from the device.
class GpuBuffer final : public core::Buffer {
 public:
  static absl::StatusOr<std::unique_ptr<core::Buffer>> New(int device,
                                                           std::optional<cudaStream_t> stream,
                                                           int64_t bytes) {
    bytes = std::max<int64_t>(bytes, 1);
    void* data = nullptr;
    const cudaError_t error =
        stream ? cudaMallocAsync(&data, bytes, *stream) : cudaMalloc(&data, bytes);
    if (error != cudaSuccess)
      return Check(error, absl::StrCat("allocate ", bytes, " bytes on the GPU"));
    return std::make_unique<GpuBuffer>(data, device, stream);
  }

  GpuBuffer(void* data, int device, std::optional<cudaStream_t> stream)
      : data_(data), device_(device), stream_(stream) {}
  GpuBuffer(const GpuBuffer&) = delete;
  GpuBuffer& operator=(const GpuBuffer&) = delete;

  ~GpuBuffer() override {
    const int before = SwitchTo(device_);
    Check(stream_ ? cudaFreeAsync(data_, *stream_) : cudaFree(data_), "free memory").IgnoreError();
    SwitchBack(device_, before);
  }

  std::byte* data() const override { return static_cast<std::byte*>(data_); }

 private:
  void* data_;
  int device_;
  std::optional<cudaStream_t> stream_;
};

// A GPU that has the kernels, and the heap of its own memory.
class Gpu final : public core::Heap {
 public:
  static absl::StatusOr<Gpu*> Shared(int index) {
    static std::mutex mutex;
    // Never destroyed, since other threads may still be reducing as the process ends.
    static auto& gpus = *new std::map<int, Gpu>;
    const std::scoped_lock lock(mutex);
    if (const auto found = gpus.find(index); found != gpus.end()) return &found->second;
    const int before = CurrentDevice();
    absl::StatusOr<Device> device = Device::Open(index);
    SwitchBack(index, before);
    WARPFOLD_RETURN_IF_ERROR(device.status());
    return &gpus.try_emplace(index, *std::move(device)).first->second;
  }

  explicit Gpu(Device device)
      : device_(std::move(device)),
        info_{.name = "cuda",
              .device = device_.name,
              .memory_bytes = device_.memory_bytes,
              .groups = CudaWorker::Tuning(kMinStagingBytes)} {}

  const Device& device() const { return device_; }
  const core::BackendInfo& info() const override { return info_; }
  absl::StatusOr<std::unique_ptr<core::Buffer>> Allocate(int64_t bytes) override {
    return GpuBuffer::New(device_.index, std::nullopt, bytes);
  }

 private:
  const Device device_;
  const core::BackendInfo info_;
};

class GpuStream final : public core::CallerStream {
 public:
  GpuStream(Gpu& gpu, cudaStream_t stream)
      : gpu_(gpu), stream_(stream), worker_(gpu.device(), stream) {}

  const core::BackendInfo& info() const override { return gpu_.info(); }
  absl::StatusOr<std::unique_ptr<core::Buffer>> Allocate(int64_t bytes) override {
    return GpuBuffer::New(index(), stream_, bytes);
  }
  core::Worker& worker() override { return worker_; }
  core::Heap& lasting() override { return gpu_; }

  bool Capturing() const override { return IsCapturing(stream_); }

  const char* Unreachable(const void* address) const override {
    const cudaPointerAttributes attributes = AttributesOf(address);
    // Memory that a graph allocates has no place until the graph runs.
    if (attributes.type == cudaMemoryTypeUnregistered)
      return Capturing() ? nullptr : "in ordinary host memory";
    return attributes.type == cudaMemoryTypeDevice && attributes.device != index()
               ? "on another GPU"
               : nullptr;
  }

 private:
  int index() const { return gpu_.device().index; }
  int Enter() override { return SwitchTo(index()); }
  void Leave(int before) override { SwitchBack(index(), before); }

  Gpu& gpu_;
  cudaStream_t stream_;
  CudaWorker worker_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<core::CallerStream>> OpenStream(int device, CUstream_st* stream) {
  WARPFOLD_ASSIGN_OR_RETURN(Gpu* const gpu, Gpu::Shared(device));
  return std::make_unique<GpuStream>(*gpu, stream);
}

std::optional<int> CurrentGpu() {
  const int device = CurrentDevice();
  return device >= 0 ? std::optional(device) : std::nullopt;
}

std::optional<int> DeviceOf(const void* address) {
  const cudaPointerAttributes attributes = AttributesOf(address);
  const bool on_gpu =
      attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged;
  return on_gpu ? std::optional(std::max(attributes.device, 0)) : std::nullopt;
}

}  // namespace warpfold::cuda
