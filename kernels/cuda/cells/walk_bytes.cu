#include "kernels/cuda/cells/walk.cuh"

namespace warpfold::cuda {

template CellKernels CellKernelsFor<DType::kI8>(TallyKind, bool);
template CellKernels CellKernelsFor<DType::kU8>(TallyKind, bool);

}  // namespace warpfold::cuda
