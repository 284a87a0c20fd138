// Leads through the arrays of a request side by side, and leaves out what is not in its row range.

#ifndef WARPFOLD_SERVER_ENGINE_WALK_H_
#define WARPFOLD_SERVER_ENGINE_WALK_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend/chunk.h"
#include "server/engine/inputs.h"
#include "server/engine/request.h"
#include "server/engine/shape.h"

namespace warpfold::engine {

// The next run of elements, wherever each input comes from.
struct Portion {
  core::Chunk chunk;
  int64_t origin = 0;  // Its first element's position in the row range.
  Payload lone_keys;   // Streamed keys whose rows hold no elements.
};

// Every failure is INVALID_ARGUMENT. No call takes time in proportion to the data. Not thread-safe.
class Walk {
 public:
  struct Keys {
    core::Data data;
    int64_t count = 0;
  };

  // The inputs must outlive it, and `arrays` describe them.
  Walk(const Inputs& inputs, const core::Arrays& arrays);

  // Call it first, if at all.
  absl::Status Restrict(const RowRange& rows);

  const core::Arrays& arrays() const { return arrays_; }

  // These three are of the row range. Streamed inputs have no data in them.
  const Shape& shape() const { return shape_; }
  core::Chunk start() const { return Locate({}, begin_); }
  Keys keys() const;

  // How many elements lie before the row range.
  int64_t skipped() const { return begin_; }

  // How many elements the chunks so far have led through, and how many of those are in the range.
  int64_t position() const { return position_; }
  int64_t taken() const;

  // The portion for the next chunk, with the matching range of each input that is not streamed.
  // Streamed offsets are not its concern.
  absl::StatusOr<Portion> Next(const Chunk& chunk);

  // The portion that follows the last chunk: all the data if the chunks led through none of it,
  // and otherwise empty.
  absl::StatusOr<Portion> Rest();

 private:
  // Streamed keys, or a streamed filter.
  struct Side {
    std::string_view noun;
    const OpenInput* input;
    Payload Chunk::* part;
    int64_t seen = 0;   // Counted if it leads.
    uint64_t last = 0;  // The bytes of its latest value.
  };

  bool values_streamed() const;
  const Shape& whole() const { return inputs_.a->shape; }

  // Whether its values say how many elements a chunk stands for.
  bool Leads(const Side& side) const;

  absl::StatusOr<int64_t> CountValues(const Chunk& chunk) const;
  static absl::StatusOr<int64_t> Lead(Side& side, Payload values);
  absl::Status Follow(Side& side, Payload values, int64_t elements) const;
  Payload LoneKeys(Payload keys);

  core::Chunk Locate(const Chunk& chunk, int64_t position) const;
  Portion Take(const Chunk& chunk, int64_t count);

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

#endif  // WARPFOLD_SERVER_ENGINE_WALK_H_
