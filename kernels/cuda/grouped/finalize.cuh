// A thread's last step with a group.

#ifndef WARPFOLD_KERNELS_CUDA_GROUPED_FINALIZE_CUH_
#define WARPFOLD_KERNELS_CUDA_GROUPED_FINALIZE_CUH_

#include <cstdint>

#include "kernels/reducers/finalize.h"
#include "kernels/reducers/layout.h"
#include "kernels/reducers/output.h"

namespace warpfold::cuda {

// Out of line, or the compiler prepares for every operation ahead of the loop below, and spills it.
template <class Totals>
__device__ __noinline__ core::Outcome FinalizeOne(const core::Layout& layout, Totals totals,
                                                  Op op) {
  return core::Finalizer(layout, totals)(op);
}

// Writes the result of every operation. Some may be left undecided, for exact_finalize.cu.
template <class Totals>
__device__ __forceinline__ void FinalizeGroup(const core::Layout& layout, const Totals& totals,
                                              const core::Output& output, int64_t group) {
#pragma unroll 1
  for (int plane = 0; plane < output.op_count; ++plane) {
    output.Write(plane, group, FinalizeOne(layout, totals, output.ops[plane]));
  }
}

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_GROUPED_FINALIZE_CUH_
