#include "kernels/cuda/grouped/strips.cuh"

namespace warpfold::cuda {

const void* AnyStripKernel() { return reinterpret_cast<const void*>(&StripKernel<AnyReader>); }

}  // namespace warpfold::cuda
