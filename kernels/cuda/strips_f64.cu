#include "kernels/cuda/strips.cuh"

namespace warpfold::cuda {

template const void* TypedStripKernel<core::DType::kF64, false>();

}  // namespace warpfold::cuda
