// The reductions that one pass into states serves.

#ifndef WARPFOLD_KERNELS_CORE_STEPPER_H_
#define WARPFOLD_KERNELS_CORE_STEPPER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "kernels/core/grouped_reduction.h"

namespace warpfold::core {

// As GroupedReduction::Create(), for a plan that FitsState() and has groups. With no operation it
// only looks for faults.
absl::StatusOr<std::unique_ptr<GroupedReduction>> NewStepper(Backend& backend, MemoryBudget& budget,
                                                             GroupedPlan plan,
                                                             ReductionOptions options);

// The same for a whole array, whose state is on the host.
std::unique_ptr<GroupedReduction> NewWholeReduction(GroupedPlan plan, ReductionOptions options);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_STEPPER_H_
