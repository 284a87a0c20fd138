// Chooses the passes for some cell work, and how threads share each. It needs no GPU.

#ifndef WARPFOLD_KERNELS_CUDA_CELLS_PLANNER_H_
#define WARPFOLD_KERNELS_CUDA_CELLS_PLANNER_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/backend/cells.h"
#include "kernels/cuda/cells/pass.h"

namespace warpfold::cuda {

struct PlannedPass {
  CellPass pass;
  const void* walk = nullptr;
  const void* join = nullptr;  // Null if no cell can have parts.
  bool cuts = false;
  // Whether the results are first cleared, and only the filled segments walked.
  bool sparse = false;
  bool decides = false;
  int64_t blocks = 0;  // Of the walk.
  int64_t scratch_bytes = 0;
};

// None if other kernels do the work better. The passes take turns with the scratch.
std::vector<PlannedPass> PlanCells(const core::CellWork& work);

// As GroupTuning::cell_scratch.
std::optional<int64_t> CellScratch(const core::CellWork& work);

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_CELLS_PLANNER_H_
