#include "kernels/plan/reduction.h"

#include <utility>

#include "kernels/order/ordered_reduction.h"
#include "kernels/plan/direct_reduction.h"
#include "kernels/plan/state_reduction.h"

namespace warpfold::core {

namespace {

absl::StatusOr<std::unique_ptr<Reduction>> NewReduction(Heap& heap, MemoryBudget& budget,
                                                        GroupedPlan plan,
                                                        ReductionOptions options) {
  if (!plan.plan().FitsState())
    return NewOrderedReduction(heap, budget, std::move(plan), std::move(options));
  if (PrefersDirect(heap.info().groups, plan, options))
    return NewDirectReduction(heap, budget, std::move(plan), std::move(options));
  return NewStateReduction(heap, budget, std::move(plan), std::move(options));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Reduction>> Reduction::Create(Heap& heap, MemoryBudget& budget,
                                                             GroupedPlan plan,
                                                             ReductionOptions options) {
  // A budget with no limit refuses nothing that another way could change.
  if (options.frugal || options.cells != nullptr || budget.limit() == INT64_MAX)
    return NewReduction(heap, budget, std::move(plan), std::move(options));
  auto fast = NewReduction(heap, budget, plan, options);
  if (fast.ok()) return fast;
  options.frugal = true;
  auto frugal = NewReduction(heap, budget, std::move(plan), std::move(options));
  // UNAVAILABLE says that the request would fit alone.
  return frugal.ok() || !absl::IsUnavailable(fast.status()) ? std::move(frugal) : std::move(fast);
}

std::optional<CellJob> Reduction::PlanCells(const Heap& heap, const GroupedPlan& plan,
                                            const ReductionOptions& options,
                                            std::span<const int64_t> strides) {
  const GroupTuning& tuning = heap.info().groups;
  const std::optional<CellJob> job =
      plan.plan().FitsState() ? CellJob::For(tuning, plan, strides) : std::nullopt;
  if (!job) return std::nullopt;
  ReductionOptions with_cells = options;
  with_cells.cells = &*job;
  return PrefersDirect(tuning, plan, with_cells) ? job : std::nullopt;
}

}  // namespace warpfold::core
