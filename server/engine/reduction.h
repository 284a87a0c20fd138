// One checked request, and the tasks that its data makes.

#ifndef WARPFOLD_SERVER_ENGINE_REDUCTION_H_
#define WARPFOLD_SERVER_ENGINE_REDUCTION_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "kernels/core/backend.h"
#include "server/engine/request.h"
#include "server/engine/shape.h"

namespace warpfold::engine {

// Walks the inputs from first element to last, wherever each comes from. The tasks that it
// returns have no state yet. Every failure is INVALID_ARGUMENT. Not thread-safe.
class Reduction {
 public:
  // On the heap, because states point at the plan.
  static absl::StatusOr<std::unique_ptr<Reduction>> Create(Request request);

  const core::Plan& plan() const { return plan_; }

  // Whether any input comes in chunks.
  bool streamed() const;

  // The task for the next chunk, with the matching range of any inline input.
  absl::StatusOr<core::Task> Next(const Chunk& chunk);

  // The task that follows the last chunk: all the data if none is streamed, and otherwise empty.
  absl::StatusOr<core::Task> Rest();

 private:
  Reduction(core::Plan plan, Shape shape, const Request& request);

  core::Task Take(const Chunk& chunk, int64_t count);

  const core::Plan plan_;
  const Shape shape_;
  const Input a_;
  const std::optional<Input> b_;
  int64_t position_ = 0;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_REDUCTION_H_
