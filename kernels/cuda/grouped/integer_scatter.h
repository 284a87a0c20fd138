// The kernel that counts by key, and sums integers and their products, for a few groups.

#ifndef WARPFOLD_KERNELS_CUDA_GROUPED_INTEGER_SCATTER_H_
#define WARPFOLD_KERNELS_CUDA_GROUPED_INTEGER_SCATTER_H_

#include <cstddef>

#include "kernels/backend/work.h"
#include "kernels/reducers/layout.h"
#include "kernels/types/dtypes.h"

namespace warpfold::cuda {

// One reading of the input. It adds the product of its factors to a sum, and may also count.
struct IntegerPass {
  struct Factor {
    const std::byte* data = nullptr;
    DType dtype = DType::kI64;
  };

  int factor_count = 0;  // With none, it only counts.
  Factor factors[2];
  bool is_signed = false;
  // Places in a state.
  int first_limb = 0;
  int count_word = -1;
};

struct IntegerScatterPlan {
  static IntegerScatterPlan For(const core::ScatterWork& work, int most_shared_bytes);

  core::ReducerSet reducers;  // Those that it takes. There may be none.
  int pass_count = 0;
  IntegerPass passes[5];
  int spread_bits = 0;  // A group has 2^spread_bits totals in a block.
  int shared_bytes = 0;
};

// Its parameters are (core::ScatterWork, IntegerScatterPlan).
const void* IntegerScatterKernel();

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_GROUPED_INTEGER_SCATTER_H_
