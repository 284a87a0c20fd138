// The counts and edges of one request's histogram.

#ifndef WARPFOLD_KERNELS_ORDER_HISTOGRAM_H_
#define WARPFOLD_KERNELS_ORDER_HISTOGRAM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "kernels/order/workspace.h"
#include "kernels/plan/grouping.h"

namespace warpfold::core {

class Histogram {
 public:
  // What Start() allocates.
  static int64_t Bytes(const GroupedPlan& plan);

  // The number of groups must be known. If the plan has no range, `members` is the whole input.
  absl::Status Start(Heap& heap, Workspace& workspace, const GroupedPlan& plan,
                     const Members& members);
  bool started() const { return visitor_.has_value(); }

  absl::Status Add(Workspace& workspace, const Members& members) {
    fetched_.clear();
    return workspace.Sweep(members, *visitor_, counters_);
  }

  // As Reduction::Read(), into host memory.
  absl::Status Read(Worker& worker, Op op, int64_t first, std::span<uint64_t> values,
                    std::span<Verdict> verdicts);

  // Writes all of an operation's values to a plane. No Add() may follow.
  absl::Status Deliver(Workspace& workspace, Op op, int64_t count, Plane to);

 private:
  // Where an operation's counts start.
  int64_t FirstCounter(Op op) const;

  std::unique_ptr<Buffer> buffer_;  // The counters, and then the edges.
  Counters counters_;
  std::vector<Word> fetched_;  // Few counters cross the bus together, at the first Read().
  int64_t groups_ = 0;
  std::vector<double> edges_;  // As results: of the result_dtype.
  std::optional<CountBins> visitor_;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_ORDER_HISTOGRAM_H_
