// What a kernel is told about one chunk of elements.

#ifndef WARPFOLD_KERNELS_CUDA_WHOLE_LAUNCH_WORK_H_
#define WARPFOLD_KERNELS_CUDA_WHOLE_LAUNCH_WORK_H_

#include <cstdint>

#include "kernels/reducers/device_chunk.h"
#include "kernels/reducers/layout.h"

namespace warpfold::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr int kWarpsPerBlock = 4;
inline constexpr int kBlockSize = kWarpSize * kWarpsPerBlock;

// A warp takes at most this many elements in a launch, so the carries of its sums can wait.
inline constexpr int64_t kMaxWarpShare = int64_t{1} << 24;

// Every pointer is to device memory.
struct LaunchWork {
  core::Layout layout;
  core::ReducerSet reducers;  // Those of the layout that this work item is to compute.
  core::DeviceChunk chunk;
  core::Word* state = nullptr;  // With its arbiter words.

  // For the generic kernel: the work item takes the warps from `first_warp` on, `share` elements
  // each.
  int64_t first_warp = 0;
  int64_t share = 0;
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_WHOLE_LAUNCH_WORK_H_
