// One reduction of one input, whole or in groups, on any back end.

#ifndef WARPFOLD_KERNELS_PLAN_REDUCTION_H_
#define WARPFOLD_KERNELS_PLAN_REDUCTION_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/backend/chunk.h"
#include "kernels/backend/memory_budget.h"
#include "kernels/backend/work.h"
#include "kernels/exact/outcome.h"
#include "kernels/plan/cell_layout.h"
#include "kernels/plan/grouping.h"

namespace warpfold::core {

class SortedKeys;

struct ReductionOptions {
  // Each of these that is on the device is the start of a whole array, which stays there until
  // Finish() returns, and which the chunks will lead through. It then need not be held a second
  // time. The rest, and the count, are ignored.
  Chunk resident;

  // If set, what PlanCells() gave for this plan. A resident `a` then has the strides that it was
  // given, and the destinations may lack their verdicts.
  const CellJob* cells = nullptr;

  // The sorted form of the keys, for the plan's number of groups. If every array is resident, it
  // spares the reduction a sort or a table.
  std::shared_ptr<const SortedKeys> sorted_keys;

  // Has Finish() leave the states for ReadStates(), in place of the results that they serve. A
  // histogram's results are its state. Every operation must be one that Plan::Merges().
  bool keep_states = false;

  // If the input is a part of a larger one: where an element, or a row of the keys, lies in that.
  // Only errors use them.
  std::function<int64_t(int64_t)> element_in_whole = std::identity{};
  std::function<int64_t(int64_t)> key_in_whole = std::identity{};

  // Takes the way that needs the least memory, where another would be faster. Create() sets this
  // itself if the budget refuses the faster one.
  bool frugal = false;

  // Asked between any two passes of Finish(). If it returns true, Finish() ends with CANCELLED.
  // Worker::Watch() also ends a long pass.
  std::function<bool()> cancelled;

  // If false, Add() and Finish() only queue their work, and leave what is wrong with the data in
  // faults(). Only order statistics then wait. Every call must use one worker, all the data must be
  // on the device, and the heap must not hand memory to others while that worker may use it.
  bool waits = true;

  // If any: for each operation, the memory that takes its results. Read() must then not be called.
  std::map<Op, Plane> destinations;

  // If the plan's offsets are on the device: those, which must be valid.
  const int64_t* offsets = nullptr;
};

// Add() every chunk in order, Finish(), then Read(). By default each call waits for the device, and
// may use any worker of the back end. Only one may run at a time, and none may follow an error. A
// fault in the data may show in any call from its chunk's Add() to Finish().
//
// INVALID_ARGUMENT (a bad key or offset, a refused NaN), OUT_OF_RANGE and the budget's refusals
// concern only the request. So does CANCELLED. Any other error is the device's.
class Reduction {
 public:
  // Leases the memory for the states, the results and any input that must be held, or fails as a
  // lease does. It does not touch the device, so it never blocks. An open shape grows the lease
  // later.
  static absl::StatusOr<std::unique_ptr<Reduction>> Create(Heap& heap, MemoryBudget& budget,
                                                           GroupedPlan plan,
                                                           ReductionOptions options = {});

  // The work for Worker::ReduceCells(), if a reduction with these options would read its input that
  // way. No strides mean C order.
  static std::optional<CellJob> PlanCells(const Heap& heap, const GroupedPlan& plan,
                                          const ReductionOptions& options,
                                          std::span<const int64_t> strides);

  virtual ~Reduction() = default;

  virtual const GroupedPlan& plan() const = 0;

  // The chunks together must fill the plan's shape, or whole rows of an open one.
  virtual absl::Status Add(Worker& worker, const Chunk& chunk) = 0;

  // Leaves the results in device memory, and closes the plan's shapes.
  virtual absl::Status Finish(Worker& worker) = 0;

  // Copies out values.size() of an operation's values from `first` on, in C order over the plan's
  // ResultShape(op). Values are as Result::bits, and each verdict is kValid or kNull. For an
  // operation that a state serves, the spans may be in the device's memory.
  virtual absl::Status Read(Worker& worker, Op op, int64_t first, std::span<uint64_t> values,
                            std::span<Verdict> verdicts) = 0;

  // Under keep_states: copies out the states of the groups from `first` on, one after another, each
  // of the plan's layout and with its carries settled. The words of FirstNan are unspecified.
  virtual absl::Status ReadStates(Worker& worker, int64_t first, std::span<Word> words) = 0;

  // These three are in the device's memory, for kernels that follow Finish() on the same worker.
  // The results are those of an operation that a state serves.
  virtual Plane results(Op op) const = 0;
  virtual Table states() const = 0;          // Under keep_states.
  virtual const Faults* faults() const = 0;  // Unless it waits. Null if there can be none.
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_PLAN_REDUCTION_H_
