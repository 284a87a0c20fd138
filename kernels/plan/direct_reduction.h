// The reductions that have all their input on the device before they start, and so can finalize
// each group as they read it. They need no state for each group.

#ifndef WARPFOLD_KERNELS_PLAN_DIRECT_REDUCTION_H_
#define WARPFOLD_KERNELS_PLAN_DIRECT_REDUCTION_H_

#include <memory>

#include "absl/status/statusor.h"
#include "kernels/plan/reduction.h"

namespace warpfold::core {

// Whether that is faster than states would be, or much smaller. For a plan that FitsState().
bool PrefersDirect(const GroupTuning& tuning, const GroupedPlan& plan,
                   const ReductionOptions& options);

// As Reduction::Create(), where it is preferred.
absl::StatusOr<std::unique_ptr<Reduction>> NewDirectReduction(Heap& heap, MemoryBudget& budget,
                                                              GroupedPlan plan,
                                                              ReductionOptions options);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_PLAN_DIRECT_REDUCTION_H_
