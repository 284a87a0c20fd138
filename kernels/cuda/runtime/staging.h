// A worker's streams, with a pinned buffer and the buffer's mirror in device memory.

#ifndef WARPFOLD_KERNELS_CUDA_RUNTIME_STAGING_H_
#define WARPFOLD_KERNELS_CUDA_RUNTIME_STAGING_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend/data.h"
#include "kernels/cuda/runtime/handles.h"
#include "kernels/cuda/runtime/pinned_writer.h"

namespace warpfold::cuda {

// Things are placed one after another in the pinned buffer, and reach the same offsets of the
// mirror in as few copies as may be. Not thread-safe.
class Staging {
 public:
  // Every place starts at a multiple of this.
  static constexpr int64_t kAlignment = 16;

  // The device must be selected.
  static absl::StatusOr<Staging> Create(int device, int64_t capacity);

  // Only while its stream is idle.
  void set_urgent(bool urgent) { urgent_ = urgent; }
  cudaStream_t stream() const { return (urgent_ ? urgent_stream_ : stream_).get(); }
  int64_t room() const { return capacity_ - used_; }

  // The pinned byte that a device address mirrors.
  std::byte* OnHost(const void* on_device) const {
    return pinned_.get() + (static_cast<const std::byte*>(on_device) - mirror_.get());
  }

  // These three take bytes that fit the room, and return their address on the device.
  std::byte* Reserve(int64_t bytes);
  std::byte* PlaceZeros(int64_t bytes);
  // Large data starts on its way to the device while the rest is still being placed. Data that is
  // there already takes no room.
  absl::StatusOr<const std::byte*> Place(core::Data data, int64_t bytes);

  // Queues the copy of all that has been placed.
  absl::Status Send();

  // Queues the copy of a part of the mirror back to the pinned buffer.
  absl::Status Fetch(const std::byte* on_device, int64_t bytes);
  // Copies device memory to any host memory through the pinned buffer, and waits. All that was
  // placed must have been sent, and stays in the mirror.
  absl::Status Download(std::byte* to, const std::byte* on_device, int64_t bytes);
  // Waits for the stream, and frees the room. What was fetched stays until something is placed.
  absl::Status Finish();

 private:
  Staging() = default;

  absl::Status SendUpTo(int64_t end);

  PinnedMemory pinned_;
  PinnedWriter writer_;
  DeviceMemory mirror_;
  Stream stream_;
  Stream urgent_stream_;
  bool urgent_ = false;
  int64_t capacity_ = 0;
  int64_t used_ = 0;
  int64_t sent_ = 0;
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_RUNTIME_STAGING_H_
