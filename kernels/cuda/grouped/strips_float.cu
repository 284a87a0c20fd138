#include "kernels/cuda/grouped/strips.cuh"

namespace warpfold::cuda {

template const void* WideningStripKernel<float>();

}  // namespace warpfold::cuda
