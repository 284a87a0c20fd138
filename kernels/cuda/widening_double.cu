#include "kernels/cuda/tuned_scan.cuh"

namespace warpfold::cuda {

template std::vector<TunedKernel> WideningKernels<double>();

}  // namespace warpfold::cuda
