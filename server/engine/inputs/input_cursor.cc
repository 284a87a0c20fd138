#include "server/engine/inputs/input_cursor.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "kernels/exact/portable.h"
#include "kernels/types/status_macros.h"

namespace warpfold::engine {
namespace {

bool IsStreamed(const std::optional<OpenInput>& input) { return input && input->streamed; }

// The number of values that a chunk brings to one input.
absl::StatusOr<int64_t> CountPart(std::string_view name, const std::optional<OpenInput>& input,
                                  Payload part) {
  if (input && input->streamed) return CountElements(name, input->dtype, part.size());
  if (part.empty()) return 0;
  return absl::InvalidArgumentError(fmt::format(
      "{} has {} bytes, but the header does not mark that input as streamed", name, part.size()));
}

core::Data DataAt(const std::optional<OpenInput>& input, Payload part, int64_t position) {
  if (!input || input->streamed) return part.data();
  return input->data + position / std::max<int64_t>(input->columns, 1) * input->width();
}

}  // namespace

InputCursor::InputCursor(const Inputs& inputs, const core::Arrays& arrays)
    : inputs_(inputs), arrays_(arrays), shape_(whole()) {
  if (IsStreamed(inputs.keys)) sides_.push_back({"key", &*inputs.keys, &ChunkMessage::keys});
  if (IsStreamed(inputs.filter))
    sides_.push_back({"filter value", &*inputs.filter, &ChunkMessage::filter});
  if (sides_.size() == 2 && sides_[1].input->columns < sides_[0].input->columns) {
    std::swap(sides_[0], sides_[1]);
  }
}

absl::Status InputCursor::Restrict(const RowRange& rows) {
  for (const auto* input : {&inputs_.a, &inputs_.keys, &inputs_.filter}) {
    if (*input && (*input)->shape.rank() == 0) {
      return absl::InvalidArgumentError(
          "a row range needs an axis to slice in the input, and in any keys and filter");
    }
  }
  int64_t start = rows.start;
  int64_t stop = rows.stop.value_or(INT64_MAX);
  if (!shape_.open()) {
    const int64_t length = shape_.dims()[0];
    for (int64_t* row : {&start, &stop}) {
      *row = std::clamp<int64_t>(*row < 0 ? *row + length : *row, 0, length);
    }
    shape_ = shape_.WithRows(std::max<int64_t>(stop - start, 0));
  } else if (start < 0 || stop < 0) {
    return absl::InvalidArgumentError(
        "a row range cannot count from the end of an input whose length is open");
  }
  stop = std::max(start, stop);
  begin_ = core::SaturatingProduct(start, shape_.Trailing(1));
  end_ = core::SaturatingProduct(stop, shape_.Trailing(1));
  if (inputs_.keys) {
    keys_begin_ = core::SaturatingProduct(start, inputs_.keys->shape.Trailing(1));
    keys_end_ = core::SaturatingProduct(stop, inputs_.keys->shape.Trailing(1));
  }
  return absl::OkStatus();
}

InputCursor::Keys InputCursor::keys() const {
  if (!inputs_.keys || inputs_.keys->streamed) return {};
  const OpenInput& keys = *inputs_.keys;
  return {.data = keys.data + keys_begin_ * keys.width(),
          .count = std::min(keys_end_, keys.shape.size()) - keys_begin_};
}

int64_t InputCursor::taken() const { return std::clamp(position_, begin_, end_) - begin_; }

bool InputCursor::values_streamed() const { return IsStreamed(inputs_.a) || IsStreamed(inputs_.b); }

// With no elements, nothing ties the keys to the filter.
bool InputCursor::Leads(const Side& side) const {
  return !values_streamed() && (&side == sides_.data() || whole().size() == 0);
}

absl::StatusOr<PlacedChunk> InputCursor::Next(const ChunkMessage& chunk) {
  WARPFOLD_ASSIGN_OR_RETURN(int64_t count, CountValues(chunk));
  for (Side& side : sides_) {
    if (Leads(side)) {
      WARPFOLD_ASSIGN_OR_RETURN(count, Lead(side, chunk.*side.part));
    } else {
      WARPFOLD_RETURN_IF_ERROR(Follow(side, chunk.*side.part, count));
    }
  }
  return Take(chunk, count);
}

// Checks each part of the chunk on its own, and returns how many elements of a or b it has.
absl::StatusOr<int64_t> InputCursor::CountValues(const ChunkMessage& chunk) const {
  WARPFOLD_ASSIGN_OR_RETURN(const int64_t a, CountPart("a chunk of input a", inputs_.a, chunk.a));
  WARPFOLD_ASSIGN_OR_RETURN(const int64_t b, CountPart("a chunk of input b", inputs_.b, chunk.b));
  if (IsStreamed(inputs_.a) && IsStreamed(inputs_.b) && a != b) {
    return absl::InvalidArgumentError(
        fmt::format("the chunk at position {} has {} elements of a but {} of b", position_, a, b));
  }
  WARPFOLD_RETURN_IF_ERROR(CountPart("a chunk of input keys", inputs_.keys, chunk.keys).status());
  WARPFOLD_RETURN_IF_ERROR(
      CountPart("a chunk of input offsets", inputs_.offsets, chunk.offsets).status());
  WARPFOLD_RETURN_IF_ERROR(
      CountPart("a chunk of input where", inputs_.filter, chunk.filter).status());
  const int64_t count = std::max(a, b);
  if (whole().Holds(position_ + count)) return count;
  return absl::InvalidArgumentError(
      fmt::format("the stream runs long: it has reached {} elements, but {}", position_ + count,
                  whole().Needs()));
}

absl::StatusOr<int64_t> InputCursor::Lead(Side& side, Payload values) {
  const OpenInput& input = *side.input;
  const int64_t count = values.size() / input.width();
  side.seen += count;
  if (input.shape.Holds(side.seen)) return count * input.columns;
  return absl::InvalidArgumentError(
      fmt::format("the stream runs long: it has reached {} {}s, but their {}", side.seen, side.noun,
                  input.shape.Needs()));
}

absl::Status InputCursor::Follow(Side& side, Payload values, int64_t elements) const {
  const int64_t width = side.input->width();
  const int64_t columns = side.input->columns;
  const int64_t count = values.size() / width;
  const int64_t rows =
      elements == 0 ? 0 : (position_ + elements - 1) / columns - position_ / columns + 1;
  if (count != rows) {
    return absl::InvalidArgumentError(
        fmt::format("the chunk at position {} has {} {}s, but its elements touch {} rows",
                    position_, count, side.noun, rows));
  }
  if (rows == 0) return absl::OkStatus();
  uint64_t first = 0;
  values.Part(0, width).CopyTo(&first);
  if (position_ % columns != 0 && first != side.last) {
    return absl::InvalidArgumentError(
        fmt::format("the {} at position {} differs between the two chunks that share its row",
                    side.noun, position_ / columns));
  }
  values.From(values.size() - width).CopyTo(&side.last);
  return absl::OkStatus();
}

Payload InputCursor::LoneKeys(Payload keys) {
  if (!inputs_.keys || inputs_.keys->columns != 0) return {};
  const int64_t width = inputs_.keys->width();
  const int64_t count = keys.size() / width;
  const int64_t first = std::exchange(lone_keys_seen_, lone_keys_seen_ + count);
  const int64_t start = std::clamp<int64_t>(keys_begin_ - first, 0, count);
  const int64_t stop = std::clamp(keys_end_ - first, start, count);
  return keys.Part(start * width, (stop - start) * width);
}

absl::StatusOr<PlacedChunk> InputCursor::Rest() {
  for (const Side& side : sides_) {
    if (Leads(side) && !side.input->shape.FilledBy(side.seen)) {
      return absl::InvalidArgumentError(
          fmt::format("the stream ended early: it had {} {}s, but their {}", side.seen, side.noun,
                      side.input->shape.Needs()));
    }
  }
  if (!values_streamed()) return Take({}, whole().size() - position_);
  if (whole().FilledBy(position_)) return Take({}, 0);
  return absl::InvalidArgumentError(fmt::format(
      "the stream ended early: it had {} elements, but {}", position_, whole().Needs()));
}

core::Chunk InputCursor::Locate(const ChunkMessage& chunk, int64_t position) const {
  return {.a = DataAt(inputs_.a, chunk.a, position),
          .b = DataAt(inputs_.b, chunk.b, position),
          .keys = DataAt(inputs_.keys, chunk.keys, position),
          .filter = DataAt(inputs_.filter, chunk.filter, position)};
}

PlacedChunk InputCursor::Take(const ChunkMessage& chunk, int64_t count) {
  const int64_t origin = taken();
  const int64_t first = std::exchange(position_, position_ + count);
  if (taken() == origin) return {.origin = origin};
  core::Chunk all = Locate(chunk, first);
  all.count = count;
  return {.chunk = arrays_.Slice(all, first, begin_ + origin - first, taken() - origin),
          .origin = origin};
}

}  // namespace warpfold::engine
