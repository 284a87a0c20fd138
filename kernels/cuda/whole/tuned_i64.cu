#include "kernels/cuda/whole/tuned_reduce.cuh"

namespace warpfold::cuda {

template std::vector<TunedKernel> TunedKernels<DType::kI64>();

}  // namespace warpfold::cuda
