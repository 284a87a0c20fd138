#include "kernels/core/grouped_reduction.h"

#include <utility>
#include <variant>

#include "kernels/core/stepper.h"

namespace warpfold::core {

absl::StatusOr<std::unique_ptr<GroupedReduction>> GroupedReduction::Create(
    Backend& backend, MemoryBudget& budget, GroupedPlan plan, ReductionOptions options) {
  if (!plan.plan().FitsState()) return absl::UnimplementedError("order statistics");
  if (std::holds_alternative<Whole>(plan.grouping())) {
    return NewWholeReduction(std::move(plan), std::move(options));
  }
  return NewStepper(backend, budget, std::move(plan), std::move(options));
}

}  // namespace warpfold::core
