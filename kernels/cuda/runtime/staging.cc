#include "kernels/cuda/runtime/staging.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/exact/portable.h"
#include "kernels/types/status_macros.h"

namespace warpfold::cuda {
namespace {

// Copies of this size reach nine tenths of the bus's speed.
constexpr int64_t kSliceBytes = int64_t{1} << 20;

}  // namespace

absl::StatusOr<Staging> Staging::Create(int device, int64_t capacity) {
  Staging staging;
  staging.capacity_ = capacity / kAlignment * kAlignment;
  WARPFOLD_ASSIGN_OR_RETURN(staging.pinned_, AllocatePinned(device, capacity));
  WARPFOLD_ASSIGN_OR_RETURN(staging.mirror_, AllocateDevice(device, capacity));
  WARPFOLD_ASSIGN_OR_RETURN(staging.stream_, NewStream(device));
  WARPFOLD_ASSIGN_OR_RETURN(staging.urgent_stream_, NewStream(device, /*urgent=*/true));
  return staging;
}

std::byte* Staging::Reserve(int64_t bytes) {
  std::byte* const place = mirror_.get() + used_;
  used_ += core::CeilDiv(bytes, kAlignment) * kAlignment;
  return place;
}

std::byte* Staging::PlaceZeros(int64_t bytes) {
  std::byte* const place = Reserve(bytes);
  std::memset(OnHost(place), 0, bytes);
  return place;
}

absl::StatusOr<const std::byte*> Staging::Place(core::Data data, int64_t bytes) {
  if (data.on_device()) return data.address();
  const int64_t start = used_;
  std::byte* const place = Reserve(bytes);
  for (int64_t done = 0; done < bytes;) {
    if (start + done - sent_ >= kSliceBytes) WARPFOLD_RETURN_IF_ERROR(SendUpTo(start + done));
    const int64_t size = std::min(kSliceBytes, bytes - done);
    writer_.Write({OnHost(place + done), static_cast<size_t>(size)}, data + done);
    done += size;
  }
  return place;
}

absl::Status Staging::Send() { return SendUpTo(used_); }

absl::Status Staging::SendUpTo(int64_t end) {
  const int64_t start = std::exchange(sent_, end);
  if (start == end) return absl::OkStatus();
  PinnedWriter::Flush();
  return Check(cudaMemcpyAsync(mirror_.get() + start, pinned_.get() + start, end - start,
                               cudaMemcpyHostToDevice, stream()),
               "copy to the GPU");
}

absl::Status Staging::Fetch(const std::byte* on_device, int64_t bytes) {
  return Check(
      cudaMemcpyAsync(OnHost(on_device), on_device, bytes, cudaMemcpyDeviceToHost, stream()),
      "copy from the GPU");
}

absl::Status Staging::Download(std::byte* to, const std::byte* on_device, int64_t bytes) {
  const int64_t slice = std::min(capacity_, kSliceBytes);
  for (int64_t done = 0; done < bytes; done += slice) {
    const int64_t size = std::min(slice, bytes - done);
    WARPFOLD_RETURN_IF_ERROR(Check(
        cudaMemcpyAsync(pinned_.get(), on_device + done, size, cudaMemcpyDeviceToHost, stream()),
        "copy from the GPU"));
    WARPFOLD_RETURN_IF_ERROR(Check(cudaStreamSynchronize(stream()), "copy from the GPU"));
    std::memcpy(to + done, pinned_.get(), size);
  }
  return absl::OkStatus();
}

absl::Status Staging::Finish() {
  used_ = 0;
  sent_ = 0;
  return Check(cudaStreamSynchronize(stream()), "finish the GPU's work");
}

}  // namespace warpfold::cuda
