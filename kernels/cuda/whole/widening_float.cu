#include "kernels/cuda/whole/tuned_reduce.cuh"

namespace warpfold::cuda {

template std::vector<TunedKernel> WideningKernels<float>();

}  // namespace warpfold::cuda
