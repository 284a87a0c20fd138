// The reductions with operations that no state serves.

#ifndef WARPFOLD_KERNELS_ORDER_ORDERED_REDUCTION_H_
#define WARPFOLD_KERNELS_ORDER_ORDERED_REDUCTION_H_

#include <memory>

#include "absl/status/statusor.h"
#include "kernels/plan/reduction.h"

namespace warpfold::core {

// As Reduction::Create(), for a plan that does not fit a state.
absl::StatusOr<std::unique_ptr<Reduction>> NewOrderedReduction(Heap& heap, MemoryBudget& budget,
                                                               GroupedPlan plan,
                                                               ReductionOptions options);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_ORDER_ORDERED_REDUCTION_H_
