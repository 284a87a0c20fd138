#include "kernels/plan/reduction.h"

#include <utility>

#include "kernels/order/ordered_reduction.h"
#include "kernels/plan/state_reduction.h"

namespace warpfold::core {

absl::StatusOr<std::unique_ptr<Reduction>> Reduction::Create(Heap& heap, MemoryBudget& budget,
                                                             GroupedPlan plan,
                                                             ReductionOptions options) {
  if (!plan.plan().FitsState()) {
    return NewOrderedReduction(heap, budget, std::move(plan), std::move(options));
  }

  return NewStateReduction(heap, budget, std::move(plan), std::move(options));
}

}  // namespace warpfold::core
