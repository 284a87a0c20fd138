#include "kernels/cuda/cells/walk.cuh"

namespace warpfold::cuda {

template CellKernels CellKernelsFor<DType::kF64>(TallyKind, bool);

}  // namespace warpfold::cuda
