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

// The next run of elements, wherever each input comes from. The task has no state yet.
struct Part {
  core::Task task;
  const std::byte* keys = nullptr;  // One for each row that the task touches.
};

// Walks the inputs, and any keys, from first element to last. Every failure is INVALID_ARGUMENT.
// No call takes time in proportion to the data. Not thread-safe.
class Reduction {
 public:
  // On the heap, because states point at the plan.
  static absl::StatusOr<std::unique_ptr<Reduction>> Create(Request request);

  const core::Plan& plan() const { return plan_; }
  const Shape& shape() const { return shape_; }
  const std::optional<Grouping>& grouping() const { return grouping_; }
  const RequestLimits& limits() const { return limits_; }

  // The number of axes that the keys have, if there are keys.
  int key_rank() const { return index_shape_->rank(); }

  // Whether there are keys, and their rows hold no elements.
  bool keys_have_empty_rows() const { return columns_ == 0; }

  // The shape of the offsets, if there are offsets.
  const Shape& offsets_shape() const { return *index_shape_; }

  // Whether any input comes in chunks, keys and offsets included.
  bool streamed() const;

  // The part for the next chunk, with the matching range of any inline input. Streamed offsets are
  // not its concern.
  absl::StatusOr<Part> Next(const Chunk& chunk);

  // The part that follows the last chunk: all the data if the chunks led through none of it, and
  // otherwise empty.
  absl::StatusOr<Part> Rest();

 private:
  Reduction(core::Plan plan, Shape shape, const Request& request);

  absl::Status CheckIndex();
  bool values_streamed() const;

  // With streamed keys: checks a chunk's against its `elements`, and returns how many it stands
  // for.
  absl::StatusOr<int64_t> MatchKeys(Bytes keys, int64_t elements);

  Part Take(const Chunk& chunk, int64_t count);

  const core::Plan plan_;
  Shape shape_;
  const Input a_;
  const std::optional<Input> b_;
  const std::optional<Grouping> grouping_;
  const RequestLimits limits_;
  std::optional<Input> keys_;
  std::optional<Input> offsets_;
  std::optional<Shape> index_shape_;  // Of the keys or the offsets.
  int64_t columns_ = 1;               // The elements that share a key.
  int64_t position_ = 0;
  int64_t keys_seen_ = 0;  // Counted if only the keys are streamed.
  uint64_t last_key_ = 0;  // The bytes of the last key that was streamed.
};

// The results of a whole-array reduction. Fails as State::Finalize() does.
Outcome Finalize(const core::State& state);

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_REDUCTION_H_
