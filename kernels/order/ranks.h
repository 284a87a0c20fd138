// median, quantile, topk and argtopk: by selection in a whole array or in cells, and otherwise by
// sorting.

#ifndef WARPFOLD_KERNELS_ORDER_RANKS_H_
#define WARPFOLD_KERNELS_ORDER_RANKS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/backend/cells.h"
#include "kernels/order/workspace.h"
#include "kernels/plan/grouping.h"

namespace warpfold::core {

// What Rank() allocates.
int64_t RankBytes(const GroupTuning& tuning, const GroupedPlan& plan);

// `members` is the whole input.
absl::Status Rank(Workspace& workspace, const GroupedPlan& plan, const Members& members,
                  const RankPlanes& planes);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_ORDER_RANKS_H_
