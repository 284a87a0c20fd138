#include "kernels/core/grouped_reduction.h"

#include <utility>

#include "kernels/core/order/ordered_reduction.h"
#include "kernels/core/stepper.h"

namespace warpfold::core {

absl::StatusOr<std::unique_ptr<GroupedReduction>> GroupedReduction::Create(
    Backend& backend, MemoryBudget& budget, GroupedPlan plan, ReductionOptions options) {
  if (!plan.plan().FitsState()) {
    return NewOrderedReduction(backend, budget, std::move(plan), std::move(options));
  }
  if (plan.whole()) {
    return NewWholeReduction(std::move(plan), std::move(options));
  }
  return NewStepper(backend, budget, std::move(plan), std::move(options));
}

}  // namespace warpfold::core
