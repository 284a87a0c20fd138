// One checked request: its plan, its arrays, and what is to become of its results.

#ifndef WARPFOLD_SERVER_ENGINE_INPUTS_CHECKED_REQUEST_H_
#define WARPFOLD_SERVER_ENGINE_INPUTS_CHECKED_REQUEST_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/partial/part.h"
#include "kernels/reducers/state.h"
#include "server/engine/engine.h"
#include "server/engine/inputs/input_cursor.h"
#include "server/engine/inputs/inputs.h"
#include "server/engine/reply.h"
#include "server/engine/request.h"

namespace warpfold::engine {

// No call takes time in proportion to the data. Not thread-safe.
class CheckedRequest {
 public:
  // On the heap, because states point at the plan. It may wait for a disk if ReadsFiles(request).
  static absl::StatusOr<std::shared_ptr<CheckedRequest>> Create(Engine& engine, Request request);

  // Only for Create().
  CheckedRequest(Request request, Inputs inputs, core::Plan plan, const core::Filter& filter);

  const Request& request() const { return request_; }
  const Inputs& inputs() const { return inputs_; }
  InputCursor& cursor() { return cursor_; }
  const InputCursor& cursor() const { return cursor_; }
  const core::Plan& plan() const { return part_ ? part_->plan().plan() : plan_; }
  core::Query query() const;

  // The request's own. Where an input has nulls, the plan's filter is a NullFilter's instead.
  const core::Filter& filter() const { return filter_; }

  // Whether one state serves it, so that its chunks are batch items, which need no order.
  bool FitsState() const;

  // The results, or the partial state, once `state` has taken in every element.
  absl::StatusOr<Reply> Conclude(const core::State& state) const;

 private:
  const Request request_;
  const Inputs inputs_;
  const core::Plan plan_;
  const core::Filter filter_;
  InputCursor cursor_;
  std::optional<partial::Part> part_;  // If it FitsState(), and asks for that.
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_INPUTS_CHECKED_REQUEST_H_
