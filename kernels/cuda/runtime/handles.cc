#include "kernels/cuda/runtime/handles.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "kernels/types/status_macros.h"

namespace warpfold::cuda {

absl::Status Check(cudaError_t error, std::string_view action) {
  if (error == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();  // Reported here, it must not be blamed on this thread's next call.
  return {error == cudaErrorMemoryAllocation ? absl::StatusCode::kResourceExhausted
                                             : absl::StatusCode::kInternal,
          absl::StrCat("cannot ", std::string(action), ": ", cudaGetErrorString(error))};
}

absl::StatusOr<DeviceMemory> AllocateDevice(int device, size_t bytes) {
  void* memory = nullptr;
  WARPFOLD_RETURN_IF_ERROR(
      Check(cudaMalloc(&memory, bytes), absl::StrCat("allocate ", bytes, " bytes on the GPU")));
  return DeviceMemory(static_cast<std::byte*>(memory), {device});
}

absl::StatusOr<PinnedMemory> AllocatePinned(int device, size_t bytes) {
  void* memory = nullptr;
  WARPFOLD_RETURN_IF_ERROR(
      Check(cudaMallocHost(&memory, bytes), absl::StrCat("pin ", bytes, " bytes of memory")));
  return PinnedMemory(static_cast<std::byte*>(memory), {device});
}

absl::StatusOr<Stream> NewStream(int device, bool urgent) {
  constexpr int kHighest = -100;  // CUDA clamps it to the device's range.
  cudaStream_t stream = nullptr;
  WARPFOLD_RETURN_IF_ERROR(
      Check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, urgent ? kHighest : 0),
            "create a CUDA stream"));
  return Stream(stream, {device});
}

}  // namespace warpfold::cuda
