// The kernels of sweeps, maps and sorts, as host code sees them.

#ifndef WARPFOLD_KERNELS_CUDA_ORDER_KERNELS_H_
#define WARPFOLD_KERNELS_CUDA_ORDER_KERNELS_H_

#include <cuda_runtime_api.h>

#include "kernels/backend/passes/list.h"

namespace warpfold::cuda {

inline constexpr int kSweepBlockSize = 512;
inline constexpr int kSweepBlocksPerMultiprocessor = 2;

// Its parameters are (core::Members, Visitor, core::Counters), and it takes 4 bytes of shared
// memory for each counter if they are few. The tuned one is for plain members and few counters.
template <class Visitor>
const void* SweepKernel(bool tuned);

// Its parameters are (Function, int64_t count).
template <class Function>
const void* MapKernel();

cudaError_t SortList(core::SortWork& work, int bits, cudaStream_t stream);

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_ORDER_KERNELS_H_
