// A reduction with a result for each group, on any back end.

#ifndef WARPFOLD_KERNELS_CORE_GROUPED_REDUCTION_H_
#define WARPFOLD_KERNELS_CORE_GROUPED_REDUCTION_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/core/backend.h"
#include "kernels/core/grouping.h"
#include "kernels/core/memory_budget.h"
#include "kernels/core/outcome.h"

namespace warpfold::core {

// The next elements of the input, in C order. A chunk may begin and end anywhere in a row.
struct GroupedChunk {
  const std::byte* a = nullptr;
  const std::byte* b = nullptr;
  // With keys: one for each row that the chunk touches, so a split row's key is in both chunks.
  const std::byte* keys = nullptr;
  int64_t count = 0;
  Memory memory = Memory::kHost;  // Of all three.
};

// Add() every chunk in order, Finish(), then Read(). Each call waits for the device, and may use
// any lane of the back end. Only one may run at a time, and none may follow an error.
//
// INVALID_ARGUMENT (a bad key or offset, a refused NaN), OUT_OF_RANGE and the budget's refusals
// concern only the request. Any other error is the device's.
class GroupedReduction {
 public:
  // Leases the memory for the states and the results, or fails as a lease does. It does not
  // touch the device, so it never blocks. Results of an open shape grow the lease later.
  static absl::StatusOr<std::unique_ptr<GroupedReduction>> Create(Backend& backend,
                                                                  MemoryBudget& budget,
                                                                  GroupedPlan plan);

  virtual ~GroupedReduction() = default;

  virtual const GroupedPlan& plan() const = 0;

  // The chunks together must fill the plan's shape, or whole rows of an open one.
  virtual absl::Status Add(Lane& lane, const GroupedChunk& chunk) = 0;

  // Leaves the results in device memory, and closes the plan's result_shape().
  virtual absl::Status Finish(Lane& lane) = 0;

  // Copies out an operation's results for values.size() groups from `first` on, in C order. Values
  // are as Result::bits, and each verdict is kValid or kNull.
  virtual absl::Status Read(Lane& lane, Op op, int64_t first, std::span<uint64_t> values,
                            std::span<Verdict> verdicts) = 0;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_GROUPED_REDUCTION_H_
