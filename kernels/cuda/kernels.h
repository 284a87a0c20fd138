// The kernels, as host code sees them.

#ifndef WARPFOLD_KERNELS_CUDA_KERNELS_H_
#define WARPFOLD_KERNELS_CUDA_KERNELS_H_

#include <cstdint>
#include <vector>

#include "kernels/core/dtype.h"
#include "kernels/core/layout.h"

namespace warpfold::cuda {

// Runs any jobs, whatever their types and reducers, in one launch. Its parameters are
// (const Job* jobs, int count), with the jobs in order of `first_warp`.
const void* GenericScan();

// A tuned kernel's run starts at a multiple of kVectorBytes, and has a multiple of kTunedGranule
// elements.
inline constexpr int kVectorBytes = 16;
inline constexpr int64_t kTunedGranule = 1024;

// A kernel compiled for one type and one set of reducers. Its parameter is a Job.
struct TunedKernel {
  core::DType dtype;
  bool paired;  // It reads a second array, of the same type.
  core::ReducerSet reducers;
  const void* function;
  int shared_bytes;  // For each block.
};

// Cheapest first.
template <core::DType kType>
std::vector<TunedKernel> TunedKernels();

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_KERNELS_H_
