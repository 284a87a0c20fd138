#include "kernels/cuda/cells/walk.cuh"

namespace warpfold::cuda {

template CellKernels CellKernelsFor<DType::kF32>(TallyKind, bool);

}  // namespace warpfold::cuda
