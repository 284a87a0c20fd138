// One GPU, and the kernels that are ready to run on it.

#ifndef WARPFOLD_KERNELS_CUDA_RUNTIME_DEVICE_H_
#define WARPFOLD_KERNELS_CUDA_RUNTIME_DEVICE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/cuda/runtime/kernels.h"

namespace warpfold::cuda {

struct ReadyKernel : TunedKernel {
  int resident_blocks;  // How many the whole GPU runs at once.
};

struct Device {
  // Fails, and says why, unless the GPU exists and this build has code for it.
  static absl::StatusOr<Device> Open(int index);

  // Makes this the calling thread's device.
  absl::Status Select() const;

  int index = 0;
  std::string name;
  int64_t memory_bytes = 0;
  int multiprocessors = 0;
  int64_t l2_bytes = 0;
  int cache_bits = 0;             // Of the largest WordCache that a block can have.
  bool overlaps_kernels = false;  // Whether its code was compiled for Launcher::Early().
  std::vector<ReadyKernel> tuned;
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_RUNTIME_DEVICE_H_
