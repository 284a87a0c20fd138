// The counts and edges of one request's histogram.

#ifndef WARPFOLD_KERNELS_CORE_ORDER_HISTOGRAM_H_
#define WARPFOLD_KERNELS_CORE_ORDER_HISTOGRAM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "kernels/core/grouping.h"
#include "kernels/core/order/workspace.h"

namespace warpfold::core {

class Histogram {
 public:
  // What Start() allocates.
  static int64_t Bytes(const GroupedPlan& plan);

  // The number of groups must be known. If the plan has no range, `members` is the whole input.
  absl::Status Start(Backend& backend, Workspace& workspace, const GroupedPlan& plan,
                     const Members& members);
  bool started() const { return visitor_.has_value(); }

  absl::Status Add(Workspace& workspace, const Members& members) {
    fetched_.clear();
    return workspace.order().Sweep(members, *visitor_, counters_);
  }

  // As GroupedReduction::Read(), into host memory.
  absl::Status Read(Lane& lane, Op op, int64_t first, std::span<uint64_t> values,
                    std::span<Verdict> verdicts);

 private:
  std::unique_ptr<Buffer> buffer_;  // The counters, and then the edges.
  Counters counters_;
  std::vector<Word> fetched_;  // Few counters cross the bus together, at the first Read().
  int64_t groups_ = 0;
  std::vector<double> edges_;
  std::optional<CountBins> visitor_;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_ORDER_HISTOGRAM_H_
