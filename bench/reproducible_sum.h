// CUB's reproducible sum, which gives the same bits on every GPU but is not exact.

#ifndef WARPFOLD_BENCH_REPRODUCIBLE_SUM_H_
#define WARPFOLD_BENCH_REPRODUCIBLE_SUM_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "warpfold/types.h"

namespace warpfold::bench {

// Sums f32 or f64 into 8 bytes of pinned memory, and waits. It returns cudaErrorNotSupported if it
// was built with a CUB older than 3.1.
cudaError_t ReproducibleSum(const std::byte* data, DType dtype, int32_t count, std::byte* result);

}  // namespace warpfold::bench

#endif  // WARPFOLD_BENCH_REPRODUCIBLE_SUM_H_
