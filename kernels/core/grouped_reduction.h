// A reduction with results for each group, on any back end.

#ifndef WARPFOLD_KERNELS_CORE_GROUPED_REDUCTION_H_
#define WARPFOLD_KERNELS_CORE_GROUPED_REDUCTION_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/core/backend.h"
#include "kernels/core/chunk.h"
#include "kernels/core/grouping.h"
#include "kernels/core/memory_budget.h"
#include "kernels/core/outcome.h"

namespace warpfold::core {

class SortedKeys;

struct ReductionOptions {
  // Each of these that is on the device is the start of a whole array, which stays there until
  // Finish() returns, and which the chunks will lead through. It then need not be held a second
  // time. The rest, and the count, are ignored.
  Chunk resident;

  // The sorted form of the keys, for the plan's number of groups. If every array is resident, the
  // reduction gathers instead of scattering, and needs no states.
  std::shared_ptr<const SortedKeys> sorted_keys;

  // Has Finish() leave the states for ReadStates(), in place of the results that they serve. A
  // histogram's results are its state. Every operation must be one that Plan::Merges().
  bool keep_states = false;

  // If the input is a part of a larger one: where an element, or a row of the keys, lies in that.
  // Only errors use them.
  std::function<int64_t(int64_t)> element_in_whole = std::identity{};
  std::function<int64_t(int64_t)> key_in_whole = std::identity{};
};

// Add() every chunk in order, Finish(), then Read(). Each call waits for the device, and may use
// any lane of the back end. Only one may run at a time, and none may follow an error. A fault in
// the data may show in any call from its chunk's Add() to Finish().
//
// INVALID_ARGUMENT (a bad key or offset, a refused NaN), OUT_OF_RANGE and the budget's refusals
// concern only the request. Any other error is the device's.
class GroupedReduction {
 public:
  // Leases the memory for the states, the results and any input that must be held, or fails as a
  // lease does. It does not touch the device, so it never blocks. An open shape grows the lease
  // later.
  static absl::StatusOr<std::unique_ptr<GroupedReduction>> Create(Backend& backend,
                                                                  MemoryBudget& budget,
                                                                  GroupedPlan plan,
                                                                  ReductionOptions options = {});

  virtual ~GroupedReduction() = default;

  virtual const GroupedPlan& plan() const = 0;

  // The chunks together must fill the plan's shape, or whole rows of an open one.
  virtual absl::Status Add(Lane& lane, const Chunk& chunk) = 0;

  // Leaves the results in device memory, and closes the plan's shapes.
  virtual absl::Status Finish(Lane& lane) = 0;

  // Copies out values.size() of an operation's values from `first` on, in C order over the plan's
  // ResultShape(op). Values are as Result::bits, and each verdict is kValid or kNull. For an
  // operation that a state serves, the spans may be in the device's memory.
  virtual absl::Status Read(Lane& lane, Op op, int64_t first, std::span<uint64_t> values,
                            std::span<Verdict> verdicts) = 0;

  // Under keep_states: copies out the states of the groups from `first` on, one after another, each
  // of the plan's layout and with its carries settled. The words of FirstNan are unspecified.
  virtual absl::Status ReadStates(Lane& lane, int64_t first, std::span<Word> words) = 0;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_GROUPED_REDUCTION_H_
