#include "kernels/plan/reduction.h"

#include <utility>

#include "kernels/order/ordered_reduction.h"
#include "kernels/plan/cell_layout.h"
#include "kernels/plan/direct_reduction.h"
#include "kernels/plan/state_reduction.h"

namespace warpfold::core {

absl::StatusOr<std::unique_ptr<Reduction>> Reduction::Create(Heap& heap, MemoryBudget& budget,
                                                             GroupedPlan plan,
                                                             ReductionOptions options) {
  if (!plan.plan().FitsState()) {
    return NewOrderedReduction(heap, budget, std::move(plan), std::move(options));
  }

  if (!PrefersDirect(heap.info().groups, plan, options)) {
    return NewStateReduction(heap, budget, std::move(plan), std::move(options));
  }
  auto direct = NewDirectReduction(heap, budget, plan, options);
  if (direct.ok()) return direct;
  // States are slower here, but they may need less memory.
  auto states = NewStateReduction(heap, budget, std::move(plan), std::move(options));
  return states.ok() ? std::move(states) : std::move(direct);
}

bool Reduction::WalksCells(const Heap& heap, const GroupedPlan& plan,
                           const ReductionOptions& options) {
  const GroupTuning& tuning = heap.info().groups;
  return plan.plan().FitsState() && PrefersDirect(tuning, plan, options) &&
         CellJob::For(tuning, plan, options.strides).has_value();
}

}  // namespace warpfold::core
