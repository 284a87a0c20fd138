#include "kernels/cuda/cells/walk.cuh"

namespace warpfold::cuda {

template CellKernels CellKernelsFor<DType::kF64>(Tally, bool);

}  // namespace warpfold::cuda
