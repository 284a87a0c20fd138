// Leads through the arrays of a request side by side, and leaves out what is not in its row range.

#ifndef WARPFOLD_SERVER_ENGINE_INPUTS_INPUT_CURSOR_H_
#define WARPFOLD_SERVER_ENGINE_INPUTS_INPUT_CURSOR_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend/chunk.h"
#include "kernels/backend/worker.h"
#include "server/engine/inputs/inputs.h"
#include "server/engine/inputs/shape.h"
#include "server/engine/request.h"

namespace warpfold::engine {

// Consecutive elements, wherever each input comes from, and their place in the row range.
struct PlacedChunk {
  core::Chunk chunk;
  int64_t origin = 0;  // The position of the first.

  // Takes at most `count` elements off its start.
  PlacedChunk Cut(const core::Arrays& arrays, int64_t count) {
    const PlacedChunk start = {arrays.Slice(chunk, origin, 0, count), origin};
    chunk = arrays.Slice(chunk, origin, start.chunk.count, chunk.count);
    origin += start.chunk.count;
    return start;
  }

  core::BatchItem ItemFor(core::State* state) const {
    return {.state = state,
            .a = chunk.a,
            .b = chunk.b,
            .count = chunk.count,
            .origin = origin,
            .filter = chunk.filter};
  }
};

// Every failure is INVALID_ARGUMENT. No call takes time in proportion to the data. Not thread-safe.
class InputCursor {
 public:
  struct Keys {
    core::Data data;
    int64_t count = 0;
  };

  // The inputs must outlive it, and `arrays` describe them.
  InputCursor(const Inputs& inputs, const core::Arrays& arrays);

  // Call it first, if at all.
  absl::Status Restrict(const RowRange& rows);

  const core::Arrays& arrays() const { return arrays_; }

  // The shape of all of a.
  const Shape& whole() const { return inputs_.a->shape; }

  // These three are of the row range. Streamed inputs have no data in them.
  const Shape& shape() const { return shape_; }
  core::Chunk start() const { return Locate({}, begin_); }
  Keys keys() const;

  // How many elements lie before the row range.
  int64_t skipped() const { return begin_; }

  // How many elements the chunks so far have led through, and how many of those are in the range.
  int64_t position() const { return position_; }
  int64_t taken() const;

  // The next message's elements, with the matching range of each input that is not streamed.
  // Streamed offsets are not its concern.
  absl::StatusOr<PlacedChunk> Next(const ChunkMessage& chunk);

  // Those of a message's keys that are in the row range, if their rows hold no elements.
  Payload LoneKeys(Payload keys);

  // What follows the last message: all the data if the messages led through none of it, and
  // otherwise nothing.
  absl::StatusOr<PlacedChunk> Rest();

 private:
  // Streamed keys, or a streamed filter.
  struct Side {
    std::string_view noun;
    const OpenInput* input;
    Payload ChunkMessage::* part;
    int64_t seen = 0;   // Counted if it leads.
    uint64_t last = 0;  // The bytes of its latest value.
  };

  bool values_streamed() const;

  // Whether its values say how many elements a chunk stands for.
  bool Leads(const Side& side) const;

  absl::StatusOr<int64_t> CountValues(const ChunkMessage& chunk) const;
  static absl::StatusOr<int64_t> Lead(Side& side, Payload values);
  absl::Status Follow(Side& side, Payload values, int64_t elements) const;

  core::Chunk Locate(const ChunkMessage& chunk, int64_t position) const;
  PlacedChunk Take(const ChunkMessage& chunk, int64_t count);

  const Inputs& inputs_;
  const core::Arrays arrays_;
  absl::InlinedVector<Side, 2> sides_;  // The one with the shorter rows comes first.
  Shape shape_;

  // The row range, in elements and in keys.
  int64_t begin_ = 0;
  int64_t end_ = INT64_MAX;
  int64_t keys_begin_ = 0;
  int64_t keys_end_ = INT64_MAX;

  int64_t position_ = 0;
  int64_t lone_keys_seen_ = 0;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_INPUTS_INPUT_CURSOR_H_
