// The plain data that describes each launch of a reduction to either back end. Every
// pointer is to the back end's own memory.

#ifndef WARPFOLD_KERNELS_BACKEND_WORK_H_
#define WARPFOLD_KERNELS_BACKEND_WORK_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/backend/step.h"
#include "kernels/exact/element.h"
#include "kernels/exact/portable.h"
#include "kernels/exact/words.h"
#include "kernels/reducers/device_chunk.h"
#include "kernels/reducers/layout.h"
#include "kernels/reducers/output.h"
#include "kernels/reducers/update.h"

namespace warpfold::core {

// An entry may take this many elements before its carries must be settled.
inline constexpr int64_t kMaxPendingElements = int64_t{1} << 26;

// The states of many groups, each followed by its arbiter words. There may be several replicas of
// every group, which spreads the contention for a few groups over many addresses.
struct Table {
  Word* words = nullptr;
  int64_t groups = 0;
  int64_t replicas = 1;  // A power of two.
  int words_per_entry = 0;
  // Whether the same word of all entries lies together. Ordinary data touches few of a state's
  // words, so those planes then stay in the cache.
  bool planar = false;

  WARPFOLD_INLINE int64_t entries() const { return groups * replicas; }
  WARPFOLD_INLINE Words operator[](int64_t entry) const {
    return planar ? Words{words + entry, entries()} : Words{words + entry * words_per_entry, 1};
  }
  // One of a group's replicas. Any `spread` will do.
  WARPFOLD_INLINE int64_t EntryOf(int64_t group, int64_t spread) const {
    return (spread & (replicas - 1)) * groups + group;
  }
};

// Takes all the elements of a chunk that the filter keeps into one state, and leaves its carries
// pending.
struct WholeWork {
  static constexpr int64_t kMaxElements = int64_t{1} << 34;
  // A state may take this many chunks before its carries must be settled.
  static constexpr int64_t kMaxPendingChunks = 1024;

  Layout layout;
  DeviceChunk chunk;
  Word* state = nullptr;  // With its arbiter words.
};

// A packed array of floats, with from 1 to WholeWork::kMaxElements of them.
struct Piece {
  const std::byte* data = nullptr;
  int64_t count = 0;
  DType dtype = DType::kF64;
};

// Adds pieces to one state. Its layout is for f64, and has only kSumAbs or only kSumSquares. Its
// carries must be settled afterwards.
struct PieceWork {
  static constexpr size_t kMostPieces = WholeWork::kMaxPendingChunks;

  Layout layout;
  std::span<const Piece> pieces;
  Word* state = nullptr;
};

// Some or all of one group's elements: a few rows of one column.
struct Strip {
  int64_t first = 0;     // The index of its first element in the chunk. The others follow by rows.
  int64_t position = 0;  // That element's position. The others count on from it.
  int64_t group = -1;    // Negative if there is nothing to do.
  Words state;           // What takes its elements; null if it is the whole group, to be finalized.
  int count = 0;

  WARPFOLD_INLINE bool whole() const { return group >= 0 && state.first == nullptr; }
};

// Reduces the strips of a step. A short segment is a strip for each column. A long one is cut at
// the windows, so that no strip has more rows than a window, however skewed the segments are.
struct StripWork {
  Layout layout;
  DeviceChunk chunk;
  Output output;
  Step step;
  // If set, the segments are of this list of the chunk's rows.
  const uint32_t* order = nullptr;

  // If it has words, this takes every strip, and the other three are not used.
  Table all;
  Table entering;  // The columns of step.entering.
  Table leaving;   // The columns of step.leaving.
  Table interior;  // The columns of the other long segments, by Step::SlotOf().

  // Whether an earlier launch for the same step took the short segments.
  bool long_only = false;

  WARPFOLD_INLINE int64_t short_strips() const {
    return long_only ? 0 : (step.last - step.first) * step.columns;
  }
  // A window meets at most two long segments: one at its first row, and one at its last.
  WARPFOLD_INLINE int64_t long_strips() const { return 2 * step.windows * step.columns; }

  WARPFOLD_INLINE Strip ShortStrip(int64_t index) const {
    const Place place = PlaceOf(index);
    const int64_t segment = step.first + place.part;
    const int64_t begin = step.segments.Begin(segment);
    const int64_t end = step.segments.End(segment);
    return end - begin > step.window ? Strip{} : Cut(segment, begin, end, place);
  }

  WARPFOLD_INLINE Strip LongStrip(int64_t index) const {
    const Place place = PlaceOf(index);
    const int64_t top = step.start.row + (step.first_window + place.part / 2) * step.window;
    const int64_t bottom = Least(top + step.window, step.RowsTouched());
    const bool at_top = place.part % 2 == 0;
    const int64_t segment = step.LongSegmentAt(at_top ? top : bottom - 1);
    if (segment < 0) return {};
    const int64_t begin = step.segments.Begin(segment);
    if (!at_top && begin <= top) return {};
    return Cut(segment, Greatest(begin, top), Least(step.segments.End(segment), bottom), place);
  }

  // The index in the chunk of a strip's element.
  WARPFOLD_INLINE int64_t IndexOf(const Strip& strip, int row) const {
    const int64_t rows = order != nullptr ? order[strip.position + row] - strip.position : row;
    return strip.first + rows * step.segments.columns;
  }

  // Reports a strip's first NaN, if FirstNan found one, by its place in the whole input.
  WARPFOLD_INLINE void NoteNan(const Strip& strip, Extreme first) const {
    if (first.key != kNanKey) return;
    const int64_t rows = first.position() - strip.position;
    output.faults->nan.Note(chunk.origin + strip.first + rows * step.segments.columns);
  }

 private:
  struct Place {
    int64_t part;
    int64_t column;
  };

  WARPFOLD_INLINE Place PlaceOf(int64_t index) const {
    const int64_t width = step.segments.columns;
    if (width == 1) return {index, 0};
    const int64_t part = index / step.columns;
    const int64_t column = index - part * step.columns + step.first_column;
    return {part, column < width ? column : column - width};
  }

  // The rows [begin, end) of a segment, as far as the chunk holds them.
  WARPFOLD_INLINE Strip Cut(int64_t segment, int64_t begin, int64_t end, Place place) const {
    const Segments& segments = step.segments;
    const int64_t column = place.column;
    begin = Greatest(begin, step.start.RowsBefore(column));
    end = Least(end, step.stop.RowsBefore(column));
    const Segments::Target target = segments.TargetOf(segment);
    Strip strip{.first = begin * segments.columns + column - chunk.origin,
                .position = target.position + begin - segments.Begin(segment),
                .group = target.group + column,
                .count = static_cast<int>(Greatest<int64_t>(end - begin, 0))};
    if (all.words != nullptr) {
      strip.state = all[all.EntryOf(strip.group, place.part / 2)];
    } else if (segment == step.entering) {
      strip.state = entering[column];
    } else if (segment == step.leaving) {
      strip.state = leaving[column];
    } else if (step.IsLong(segment)) {
      strip.state = interior[step.SlotOf(segment) * segments.columns + column];
    }
    return strip.count == 0 && !strip.whole() ? Strip{} : strip;
  }
};

// Adds each element to the state of its row's key and its column.
struct ScatterWork {
  Layout layout;
  DeviceChunk chunk;
  Faults* faults = nullptr;
  Table table;
  const std::byte* keys = nullptr;  // From the row of the chunk's first element on.
  DType key_type = DType::kI64;
  int64_t key_limit = 0;
  int64_t columns = 1;
  Cursor start;

  // Which of `keys` an element has.
  WARPFOLD_INLINE int64_t RowOf(int64_t index) const {
    return columns == 1 ? index : (start.column + index) / columns;
  }

  // Negative if the element's key is out of range.
  WARPFOLD_INLINE int64_t GroupOf(int64_t index) const {
    const int64_t row = RowOf(index);
    const int64_t key = LoadInteger(key_type, keys, row);
    return key >= 0 && key < key_limit ? (key - row) * columns + start.column + index : -1;
  }

  // Reports an element that has no group. That is a fault only if the filter keeps the element.
  WARPFOLD_INLINE void NoteBadKey(int64_t index) const {
    faults->key.Note(start.row + RowOf(index));
  }

  // Takes the chunk's element `index`, whose values are a and b, into R's part of its group's
  // state.
  template <class R, class Access, class V>
  WARPFOLD_INLINE void Add(int64_t index, Words state, V a, V b) const {
    if constexpr (R::kId == Reducer::kFirstNan) {
      if (R::Key(a, b) == kNanKey) faults->nan.Note(chunk.origin + index);
    } else {
      AddPair<R, Access>(layout, state, a, b, start.row + RowOf(index));
    }
  }
};

// Finalizes the first replica of a table's groups.
struct TableWork {
  Layout layout;
  Output output;
  Table table;
  int64_t count = 0;  // The entries in use come first.
  int64_t first_group = 0;
  // If set, the table is the step's interior one, where some slots may have no segment.
  bool interior = false;
  Step step;

  // Negative for an entry that is not in use.
  WARPFOLD_INLINE int64_t GroupOf(int64_t entry) const {
    if (!interior) return first_group + entry;
    const int64_t columns = step.segments.columns;
    const int64_t segment = step.SegmentOfSlot(entry / columns);
    return segment < 0 ? -1 : segment * columns + entry % columns;
  }
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_WORK_H_
