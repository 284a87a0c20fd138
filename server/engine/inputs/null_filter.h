// Leaves the nulls of resident arrays out of a reduction, by means of its filter.

#ifndef WARPFOLD_SERVER_ENGINE_INPUTS_NULL_FILTER_H_
#define WARPFOLD_SERVER_ENGINE_INPUTS_NULL_FILTER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "kernels/backend/backend.h"
#include "kernels/backend/memory_budget.h"
#include "kernels/backend/passes/input_maps.h"
#include "server/engine/inputs/input_cursor.h"
#include "server/engine/inputs/inputs.h"

namespace warpfold::engine {

// The reduction's filter is a bool for each element. This makes it from the request's own filter
// and the validity of its arrays. Not thread-safe.
class NullFilter {
 public:
  using Sink = std::function<absl::Status(const PlacedChunk&)>;

  // The inputs and the cursor must outlive it. `own` is the request's filter, which may be
  // inactive.
  NullFilter(core::Heap& heap, core::MemoryBudget& budget, const Inputs& inputs,
             const InputCursor& cursor, const core::Filter& own);

  absl::Status Reserve();

  // As ReductionOptions::resident has the filter: on the device if one validity array is all of it.
  core::Data start() const;

  // Hands the cursor's chunk to `sink` with the filter in its place, in one step or several.
  absl::Status Add(core::Worker& worker, PlacedChunk chunk, const Sink& sink);

 private:
  absl::Status Fill(core::Worker& worker, const PlacedChunk& step);

  core::Heap& heap_;
  const InputCursor& cursor_;
  const core::Filter own_;
  std::vector<core::Mask> masks_;  // Over all of a.
  int64_t step_ = 0;
  core::MemoryBudget::Lease lease_;  // Before the buffer, so that it outlasts that.
  std::unique_ptr<core::Buffer> buffer_;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_INPUTS_NULL_FILTER_H_
