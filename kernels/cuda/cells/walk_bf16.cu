#include "kernels/cuda/cells/walk.cuh"

namespace warpfold::cuda {

template CellKernels CellKernelsFor<DType::kBF16>(TallyKind, bool);

}  // namespace warpfold::cuda
