#include "kernels/cuda/cells/walk.cuh"

namespace warpfold::cuda {

template CellKernels CellKernelsFor<DType::kBF16>(Tally, bool);

}  // namespace warpfold::cuda
