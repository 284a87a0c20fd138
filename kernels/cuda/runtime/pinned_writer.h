// Fills pinned memory from readers.

#ifndef WARPFOLD_KERNELS_CUDA_RUNTIME_PINNED_WRITER_H_
#define WARPFOLD_KERNELS_CUDA_RUNTIME_PINNED_WRITER_H_

#include <cstddef>
#include <span>
#include <vector>

#include "kernels/backend/data.h"

namespace warpfold::cuda {

// A reader copies in short pieces, such as pages, and an ordinary store to pinned memory first
// waits for the line that it will overwrite. So it is faster to copy twice: into a buffer that
// stays in the core's cache, and from there with stores that bypass the cache. Not thread-safe.
class PinnedWriter {
 public:
  // For data that is not on the device.
  void Write(std::span<std::byte> to, core::Data from);

  // The thread that wrote must call this before the GPU or another thread reads.
  static void Flush();

 private:
  static constexpr size_t kMessageStep = 32 << 10;  // Fits the first level of the cache.
  static constexpr size_t kFileStep = 256 << 10;    // Fits the second, with fewer system calls.

  std::vector<std::byte> cached_ = std::vector<std::byte>(kFileStep);
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_RUNTIME_PINNED_WRITER_H_
