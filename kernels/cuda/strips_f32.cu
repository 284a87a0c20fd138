#include "kernels/cuda/strips.cuh"

namespace warpfold::cuda {

template const void* TypedStripKernel<core::DType::kF32, false>();

}  // namespace warpfold::cuda
