#include "kernels/cuda/cells/walk.cuh"

namespace warpfold::cuda {

template CellKernels CellKernelsFor<DType::kF16>(TallyKind, bool);

}  // namespace warpfold::cuda
