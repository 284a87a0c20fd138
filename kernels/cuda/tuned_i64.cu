#include "kernels/cuda/tuned_scan.cuh"

namespace warpfold::cuda {

template std::vector<TunedKernel> TunedKernels<core::DType::kI64>();

}  // namespace warpfold::cuda
