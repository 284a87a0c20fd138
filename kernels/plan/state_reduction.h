// The reductions that one pass into states serves.

#ifndef WARPFOLD_KERNELS_PLAN_STATE_REDUCTION_H_
#define WARPFOLD_KERNELS_PLAN_STATE_REDUCTION_H_

#include <memory>

#include "absl/status/statusor.h"
#include "kernels/plan/reduction.h"

namespace warpfold::core {

// As Reduction::Create(), for a plan that FitsState(). With no operation it only looks for faults.
absl::StatusOr<std::unique_ptr<Reduction>> NewStateReduction(Heap& heap, MemoryBudget& budget,
                                                             GroupedPlan plan,
                                                             ReductionOptions options);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_PLAN_STATE_REDUCTION_H_
