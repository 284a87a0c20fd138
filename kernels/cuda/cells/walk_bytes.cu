#include "kernels/cuda/cells/walk.cuh"

namespace warpfold::cuda {

template CellKernels CellKernelsFor<DType::kI8>(Tally, bool);
template CellKernels CellKernelsFor<DType::kU8>(Tally, bool);

}  // namespace warpfold::cuda
