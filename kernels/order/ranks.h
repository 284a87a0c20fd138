// median, quantile, topk and argtopk: by selection in a whole array, and by sorting in groups.

#ifndef WARPFOLD_KERNELS_ORDER_RANKS_H_
#define WARPFOLD_KERNELS_ORDER_RANKS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/order/workspace.h"
#include "kernels/plan/grouping.h"

namespace warpfold::core {

// Where the results go. Those that the plan does not ask for are null.
struct RankPlanes {
  Plane median;
  Plane quantile;
  Plane topk;
  Plane argtopk;
};

// What Rank() allocates.
int64_t RankBytes(const GroupedPlan& plan);

// `members` is the whole input.
absl::Status Rank(Workspace& workspace, const GroupedPlan& plan, const Members& members,
                  const RankPlanes& planes);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_ORDER_RANKS_H_
