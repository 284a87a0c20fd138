#include "kernels/cuda/grouped/strips.cuh"

namespace warpfold::cuda {

template const void* WideningStripKernel<double>();

}  // namespace warpfold::cuda
