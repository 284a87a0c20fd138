#include "kernels/cuda/tuned_scan.cuh"

namespace warpfold::cuda {

template std::vector<TunedKernel> WideningKernels<float>();

}  // namespace warpfold::cuda
