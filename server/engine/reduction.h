// One checked request: its plan, its arrays, and what is to become of its results.

#ifndef WARPFOLD_SERVER_ENGINE_REDUCTION_H_
#define WARPFOLD_SERVER_ENGINE_REDUCTION_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/partial/part.h"
#include "kernels/reducers/state.h"
#include "server/engine/engine.h"
#include "server/engine/inputs.h"
#include "server/engine/reply.h"
#include "server/engine/request.h"
#include "server/engine/walk.h"

namespace warpfold::engine {

// No call takes time in proportion to the data. Not thread-safe.
class Reduction {
 public:
  // On the heap, because states point at the plan. It may wait for a disk if ReadsFiles(request).
  static absl::StatusOr<std::unique_ptr<Reduction>> Create(Engine& engine, Request request);

  const Request& request() const { return request_; }
  const Inputs& inputs() const { return inputs_; }
  Walk& walk() { return walk_; }
  const Walk& walk() const { return walk_; }
  const core::Plan& plan() const { return part_ ? part_->plan().plan() : plan_; }
  core::Query query() const;

  // Whether one state serves it, so that its portions are tasks. If not, it takes a GroupedRun.
  bool FitsState() const;

  // The results, or the partial state, once `state` has taken in every portion.
  Outcome Conclude(const core::State& state) const;

 private:
  Reduction(Request request, Inputs inputs, core::Plan plan);

  const Request request_;
  const Inputs inputs_;
  const core::Plan plan_;
  Walk walk_;
  std::optional<partial::Part> part_;  // If it FitsState(), and asks for that.
};

core::BatchItem TaskFor(const Portion& portion, core::State* state);

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_REDUCTION_H_
