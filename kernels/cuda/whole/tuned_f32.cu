#include "kernels/cuda/whole/tuned_reduce.cuh"

namespace warpfold::cuda {

template std::vector<TunedKernel> TunedKernels<DType::kF32>();

}  // namespace warpfold::cuda
