// One grouped request, from its header to its last result.

#ifndef WARPFOLD_SERVER_ENGINE_GROUPED_RUN_H_
#define WARPFOLD_SERVER_ENGINE_GROUPED_RUN_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/core/grouped_reduction.h"
#include "server/engine/engine.h"
#include "server/engine/reduction.h"
#include "server/engine/request.h"

namespace warpfold::engine {

// Admit(), Add() each chunk, Finish(), then Read() until AllRead(). One call runs at a time, on any
// lane, and none may follow an error. Once it has used a lane, destroy it on a lane's thread.
class GroupedRun {
 public:
  // The reduction must have a grouping, and outlive the run.
  GroupedRun(Engine& engine, Reduction& reduction);

  // Checks the grouping and leases the memory, or with streamed offsets, only theirs. It never
  // touches the device.
  absl::Status Admit();

  // Whether Admit() passes over inline keys or offsets. If not, it is quick enough for any thread.
  bool AdmissionReadsData() const;

  absl::Status Add(core::Lane& lane, const Chunk& chunk);

  // Takes in whatever data the chunks have not led through, and computes the results.
  absl::Status Finish(core::Lane& lane);

  // The size of all the values, or INT64_MAX. After Admit(), if nothing is streamed.
  int64_t ValueBytes() const;

  // The next results, with at most `bytes` of values. An operation with no values still gets one.
  Outcome Read(core::Lane& lane, int64_t bytes);
  bool AllRead() const { return op_ == reduction_.plan().ops.size(); }

 private:
  template <typename By>
  const By* Grouped() const {
    return std::get_if<By>(&*reduction_.grouping());
  }

  absl::Status ReserveOffsets(int64_t count);
  absl::Status AddOffsets(Bytes data);
  absl::Status RefuseOffset(uint64_t offset);
  absl::Status EndOffsets();
  absl::StatusOr<core::GroupedPlan> MakePlan(core::Grouping grouping) const;
  absl::Status Begin(core::Grouping grouping);
  absl::Status CheckGroups(int64_t elements) const;
  absl::Status CheckKeysOfEmptyRows(Bytes keys);
  absl::Status Take(core::Lane& lane, const Part& part);

  Engine& engine_;
  Reduction& reduction_;
  core::MemoryBudget::Lease offsets_lease_;
  std::vector<int64_t> offsets_;                  // Until they end, and move into the plan.
  std::unique_ptr<core::GroupedReduction> core_;  // Null until then.
  int64_t elements_ = 0;
  int64_t keys_checked_ = 0;
  size_t op_ = 0;  // Where Read() goes on.
  int64_t first_ = 0;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_GROUPED_RUN_H_
