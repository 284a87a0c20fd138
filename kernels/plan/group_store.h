// The device memory of one reduction into states: its results, its tables and its offsets.

#ifndef WARPFOLD_KERNELS_PLAN_GROUP_STORE_H_
#define WARPFOLD_KERNELS_PLAN_GROUP_STORE_H_

#include <array>
#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "kernels/backend/backend.h"
#include "kernels/backend/memory_budget.h"
#include "kernels/backend/work.h"
#include "kernels/backend/worker.h"
#include "kernels/plan/grouping.h"
#include "kernels/plan/reduction.h"

namespace warpfold::core {

enum class States : uint8_t {
  kNeeded,  // Those that the grouping cannot do without.
  kKept,    // One for every group, in place of the results.
  kNone,    // For a direct reduction, which finalizes each group at once.
};

// For a whole array, keys, segments that fold, a single long segment and offsets that the host
// cannot follow from step to step, any element may belong to any group, so every group has a state:
// all(). Otherwise only the segments that straddle two steps and the long ones of the current step
// do.
class GroupStore {
 public:
  // The plan must outlive the store. Of the options it reads the destinations and the offsets.
  GroupStore(Heap& heap, MemoryBudget& budget, const GroupedPlan& plan, States states,
             const ReductionOptions& options);

  // Leases the memory that the plan is known to need.
  absl::Status Reserve();

  // Makes room for this many groups, keeping what is there. The first call allocates everything.
  absl::Status Hold(Worker& worker, int64_t groups);

  // Frees all but the results.
  void DropStates();

  // For one of the plan's operations. Both need Hold().
  Plane results(Op op) const;
  const Faults* faults() const { return NotesFaults() ? output_.faults : nullptr; }

  // A table for this many groups, with no memory yet.
  Table NewTable(int64_t groups) const;

  bool keeps_all() const { return keeps_all_; }
  int64_t window() const { return window_; }
  // 0 if no segment needs one.
  int64_t interior_slots() const { return interior_slots_; }

  // These need Hold(). Only all() starts as zeros.
  const Output& output() const { return output_; }
  const int64_t* offsets() const { return offsets_; }
  const Table& all() const { return all_; }
  const Table& straddling(int which) const { return straddling_[which]; }
  Table Interior(int64_t slots) const;

  static int64_t Bytes(const Table& table);
  // What the tables that only buy speed may take: the interior one, and replicas.
  static int64_t SpareBytes(const MemoryBudget& budget);

 private:
  bool NotesFaults() const;
  void SizeSegmentTables();
  Table AllTable(int64_t capacity) const;
  int64_t ResultBytes(int64_t capacity) const;
  int64_t FixedBytes() const;
  int64_t TotalBytes(int64_t capacity) const;

  absl::Status AllocateFixed(Worker& worker);
  absl::Status Grow(Worker& worker, int64_t capacity);

  Heap& heap_;
  const GroupedPlan& plan_;
  const int64_t window_;
  const int64_t spare_bytes_;
  const bool owns_results_;
  const States states_kind_;
  bool keeps_all_;
  int64_t capacity_ = 0;  // In groups.
  int64_t interior_slots_ = 0;

  Output output_;
  const int64_t* offsets_ = nullptr;
  Table all_;
  std::array<Table, 2> straddling_;
  Table interior_;

  MemoryBudget::Lease lease_;  // Before the buffers, so that it outlasts them.
  std::unique_ptr<Buffer> fixed_;
  std::unique_ptr<Buffer> states_;
  std::unique_ptr<Buffer> results_;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_PLAN_GROUP_STORE_H_
