#include "kernels/cuda/tuned_scan.cuh"

namespace warpfold::cuda {

template std::vector<TunedKernel> TunedKernels<core::DType::kF16>();

}  // namespace warpfold::cuda
