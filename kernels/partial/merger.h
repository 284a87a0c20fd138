// Combines partial states, on the host.

#ifndef WARPFOLD_KERNELS_PARTIAL_MERGER_H_
#define WARPFOLD_KERNELS_PARTIAL_MERGER_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "kernels/backend/memory_budget.h"
#include "kernels/exact/outcome.h"
#include "kernels/plan/grouping.h"
#include "warpfold/operations.h"

namespace warpfold::partial {

struct MergeOptions {
  // Gives one more state, in place of results. The states then need not cover the whole.
  bool keep_state = false;
  // The most values of one operation's result.
  int64_t max_values = INT64_MAX;
  // What sets that limit, for a refusal to name.
  std::string_view max_values_setting = "max_values";
};

// Add() the states, Finish(), then Read() or NextState(). No call may follow an error. Every call
// computes on the caller's thread, in time that grows with its bytes or values; the first header
// and Finish() take time that grows with the groups. Not thread-safe.
//
// The bytes are not trusted. Errors are INVALID_ARGUMENT (a state that is damaged or disagrees with
// the first, or a wrong cover), OUT_OF_RANGE (an integer sum), RESOURCE_EXHAUSTED (max_values) and
// the budget's refusals.
class Merger {
 public:
  // Its memory is leased from `budget` as states arrive.
  static std::unique_ptr<Merger> Create(core::MemoryBudget& budget, MergeOptions options = {});

  virtual ~Merger() = default;

  // The next bytes of the states, which lie end to end in any order. They may be cut anywhere.
  virtual absl::Status Add(std::string_view bytes) = 0;

  // There must have been a state, and the last must be complete.
  virtual absl::Status Finish() = 0;

  // After Finish(): the operations, and the types and shapes of their results. Its grouping only
  // stands in for the real one, and its input's shape may be open.
  virtual const core::GroupedPlan& plan() const = 0;

  // Without keep_state: as core::Reduction::Read(), but it cannot fail.
  virtual void Read(Op op, int64_t first, std::span<uint64_t> values,
                    std::span<core::Verdict> verdicts) = 0;

  // Under keep_state: the next bytes of the merged state, at most 1 MiB, or none after the last.
  virtual std::string NextState() = 0;
};

}  // namespace warpfold::partial

#endif  // WARPFOLD_KERNELS_PARTIAL_MERGER_H_
