// A request for a partial state: its input is a part of a larger array. docs/states.md has the
// rules.

#ifndef WARPFOLD_KERNELS_PARTIAL_PART_H_
#define WARPFOLD_KERNELS_PARTIAL_PART_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend/memory_budget.h"
#include "kernels/partial/box.h"
#include "kernels/partial/header.h"
#include "kernels/plan/grouping.h"
#include "kernels/plan/reduction.h"
#include "kernels/reducers/plan.h"

namespace warpfold::partial {

// Reduce the input by plan() as if it stood alone, then hand the outcome to writer.h.
class Part {
 public:
  // Where the input, its groups and its positions lie among those of the whole.
  struct Maps {
    Box elements;
    Box groups;
    Box positions;
  };

  // In place of core::GroupedPlan::Make(). `shape` is the input's, and `grouping` the whole's.
  // Fails as that does, or with INVALID_ARGUMENT if an operation has no state or the placement does
  // not suit. The offsets of blocks that the part cuts are leased from `budget`, which may refuse.
  static absl::StatusOr<Part> Make(core::Query query, std::span<const int64_t> shape,
                                   core::Grouping grouping, const Partial& placement,
                                   core::MemoryBudget& budget);

  // Its groups are those that the input reaches. Blocks may have turned into offsets, and the shape
  // into one axis. If the grouping is core::Whole and the plan FitsState(), a core::State will do.
  const core::GroupedPlan& plan() const { return plan_; }

  // Makes a reduction keep its states, and name faults by their positions in the whole.
  core::ReductionOptions Configure(core::ReductionOptions options = {}) const;

  // The rest is for writers. `elements` is the input's size, which settles an open shape.
  Header MakeHeader(int64_t elements) const;
  const Maps& maps() const { return maps_; }

 private:
  Part(core::GroupedPlan plan, Header header)
      : plan_(std::move(plan)), header_(std::move(header)) {}

  core::GroupedPlan plan_;
  Header header_;
  Maps maps_;
  std::shared_ptr<core::MemoryBudget::Lease> lease_;
};

}  // namespace warpfold::partial

#endif  // WARPFOLD_KERNELS_PARTIAL_PART_H_
