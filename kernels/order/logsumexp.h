// logsumexp, as max + ln(1 + the sum of the other elements' e^(x - max)). Each term is the same on
// any device and their sum is exact, so the result's bits depend on nothing but the values.

#ifndef WARPFOLD_KERNELS_ORDER_LOGSUMEXP_H_
#define WARPFOLD_KERNELS_ORDER_LOGSUMEXP_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "kernels/order/workspace.h"
#include "kernels/plan/cell_layout.h"
#include "kernels/plan/reduction.h"

namespace warpfold::core {

// It reads nothing back to the host, so it waits only if its options say so.
class Logsumexp {
 public:
  // After Reserve(): what Compute() allocates from its workspace.
  int64_t Bytes(const GroupedPlan& plan) const;

  // Leases the memory for the peaks and the sums.
  absl::Status Reserve(Heap& heap, MemoryBudget& budget, const GroupedPlan& plan,
                       const ReductionOptions& options);

  // `input` and `members` are both the whole input, on the device.
  absl::Status Compute(Workspace& workspace, const Chunk& input, const Members& members,
                       Plane results);

 private:
  // Each of these gives the sum of the terms of each group, and counts the peaks.
  absl::StatusOr<const uint64_t*> SumGroups(Workspace& workspace, const Members& members,
                                            const Peaks& peaks, Counters counts);
  static absl::StatusOr<const uint64_t*> SumCells(Workspace& workspace, const Members& members,
                                                  const Peaks& peaks, Counters counts,
                                                  const CellJob& job);
  absl::StatusOr<const uint64_t*> SumWhole(Workspace& workspace, const Members& members,
                                           const Peaks& peaks, Counters counts) const;

  int64_t replicas_ = 1;
  std::unique_ptr<Reduction> peaks_;
  // Groups have one of these two.
  std::optional<CellJob> cells_;
  std::unique_ptr<Reduction> sums_;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_ORDER_LOGSUMEXP_H_
