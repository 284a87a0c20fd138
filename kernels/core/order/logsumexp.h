// logsumexp, as max + ln(1 + the sum of the other elements' e^(x - max)). Each term is the same on
// any device and their sum is exact, so the result's bits depend on nothing but the values.

#ifndef WARPFOLD_KERNELS_CORE_ORDER_LOGSUMEXP_H_
#define WARPFOLD_KERNELS_CORE_ORDER_LOGSUMEXP_H_

#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/core/grouped_reduction.h"
#include "kernels/core/order/workspace.h"

namespace warpfold::core {

// The reduction that adds up the terms, with its memory leased.
absl::StatusOr<std::unique_ptr<GroupedReduction>> NewTermSum(Backend& backend, MemoryBudget& budget,
                                                             const GroupedPlan& plan);

// What Logsumexp() allocates.
int64_t LogsumexpBytes(const GroupedPlan& plan);

// `members` is the whole input, and `extremes` has finished its max.
absl::Status Logsumexp(Workspace& workspace, const Members& members, GroupedReduction& extremes,
                       GroupedReduction& sum, Plane results);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_ORDER_LOGSUMEXP_H_
