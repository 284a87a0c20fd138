#include "kernels/cuda/whole/tuned_reduce.cuh"

namespace warpfold::cuda {

template std::vector<TunedKernel> TunedKernels<DType::kF16>();

}  // namespace warpfold::cuda
