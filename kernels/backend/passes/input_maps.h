// The map functions that prepare a reduction's input, and report what was wrong with it.
// map_function.h says what those are.

#ifndef WARPFOLD_KERNELS_BACKEND_PASSES_INPUT_MAPS_H_
#define WARPFOLD_KERNELS_BACKEND_PASSES_INPUT_MAPS_H_

#include <cstddef>
#include <cstdint>

#include "kernels/backend/view.h"
#include "kernels/exact/element.h"
#include "kernels/reducers/device_chunk.h"
#include "kernels/reducers/filter.h"
#include "kernels/reducers/output.h"
#include "kernels/reducers/reducers.h"

namespace warpfold::core {

// For each element of a view from `first` on: copies it to a packed array.
struct Pack {
  View from;
  int64_t first = 0;
  std::byte* to = nullptr;
  int bytes = 0;  // Of an element.

  WARPFOLD_INLINE void operator()(int64_t i) const {
    const int64_t offset = from.OffsetOf(first + i);
    if (bytes == 4) return Copy<uint32_t>(offset, i);
    if (bytes == 8) return Copy<uint64_t>(offset, i);
    return bytes == 2 ? Copy<uint16_t>(offset, i) : Copy<uint8_t>(offset, i);
  }

  template <class Bits>
  WARPFOLD_INLINE void Copy(int64_t offset, int64_t i) const {
    reinterpret_cast<Bits*>(to)[i] = LoadStored<Bits>(from.data, offset);
  }
};

// An array that says which elements take part: a filter, or the validity of another array.
struct Mask {
  View view;
  Filter filter;
  // Whether it has a bit for each value, lowest first. Its strides then count bits.
  bool bits = false;
  int64_t first_bit = 0;

  WARPFOLD_INLINE bool Keeps(int64_t index) const {
    const int64_t offset = view.OffsetOf(index);
    if (!bits) return filter.Keeps(Load(view.dtype, view.data, offset));
    const int64_t bit = first_bit + offset;
    return (LoadStored<uint8_t>(view.data, bit >> 3) >> (bit & 7) & 1) != 0;
  }
};

// For each value of a mask from `first` on: writes whether it, and each mask before it, keeps it.
struct ApplyMask {
  Mask mask;
  int64_t first = 0;
  uint8_t* kept = nullptr;
  bool follows_another = false;

  WARPFOLD_INLINE void operator()(int64_t i) const {
    if (!follows_another || kept[i] != 0) kept[i] = mask.Keeps(first + i) ? 1 : 0;
  }
};

// For each offset, twice. The first time finds the bad ones. The second copies them all as i64, or
// makes every segment empty if one was bad, so that no kernel can be led astray.
struct TakeOffsets {
  View from;
  int64_t rows = 0;
  Faults* faults = nullptr;
  int64_t* to = nullptr;  // Null the first time.

  WARPFOLD_INLINE int64_t At(int64_t i) const {
    return LoadInteger(from.dtype, from.data, from.OffsetOf(i));
  }

  WARPFOLD_INLINE void operator()(int64_t i) const {
    const int64_t offset = At(i);
    if (to == nullptr) {
      if (offset < 0 || offset > rows || (i > 0 && offset < At(i - 1))) faults->offset.Note(i);
      return;
    }
    to[i] = faults->offset.found() ? 0 : offset;
    if (faults->offset.position() == i) faults->value = offset;
  }
};

// For each segment: raises `longest` to its length.
struct FindLongest {
  const int64_t* offsets = nullptr;
  Word* longest = nullptr;

  WARPFOLD_INLINE void operator()(int64_t segment) const {
    RaiseTo(longest, offsets[segment + 1] - offsets[segment]);
  }
};

// For each row: notes its key if that is out of range, and the filter keeps some of the row.
struct NoteBadKeys {
  Layout layout;
  DeviceChunk chunk;  // All of the input.
  const std::byte* keys = nullptr;
  DType dtype = DType::kI64;
  int64_t groups = 0;
  int64_t columns = 1;
  Faults* faults = nullptr;

  WARPFOLD_INLINE void operator()(int64_t row) const {
    const int64_t key = LoadInteger(dtype, keys, row);
    if (key >= 0 && key < groups) return;
    const int64_t shared = layout.filter.columns;
    for (int64_t i = row * columns; i < (row + 1) * columns; i = (i / shared + 1) * shared) {
      if (Kept(layout, chunk, i)) return faults->key.Note(row);
    }
  }
};

// Once, after a scatter or a sort of `rows` keys from `first` on: keeps the value of the first bad
// one.
struct NoteKeyValue {
  Faults* faults = nullptr;
  const std::byte* keys = nullptr;
  DType dtype = DType::kI64;
  int64_t first = 0;
  int64_t rows = 0;

  WARPFOLD_INLINE void operator()(int64_t /*zero*/) const {
    const int64_t row = faults->key.position() - first;
    if (row >= 0 && row < rows) faults->value = LoadInteger(dtype, keys, row);
  }
};

// Once: notes the NaN that the FirstNan of a whole array has found, if it has.
struct NoteFirstNan {
  Faults* faults = nullptr;
  const Word* extreme = nullptr;

  WARPFOLD_INLINE void operator()(int64_t /*zero*/) const {
    const Extreme first = Extreme::Read({extreme});
    if (first.key == kNanKey) faults->nan.Note(first.position());
  }
};

// Once: tells the caller of the first fault, unless `to` still holds an earlier one.
struct ReportFault {
  const Faults* faults = nullptr;
  int64_t columns = 1;
  Fault* to = nullptr;
  int64_t* tally = nullptr;        // If set, it becomes 1 if there is a fault.
  const int64_t* parts = nullptr;  // If set: the sum of the tallies of all the input's parts.

  WARPFOLD_INLINE void operator()(int64_t /*zero*/) const {
    const Fault fault = parts != nullptr && *parts != 0 ? Fault{Fault::Kind::kPart, 0, *parts}
                                                        : faults->First(columns);
    if (fault.kind != Fault::Kind::kNone && tally != nullptr) *tally = 1;
    if (fault.kind != Fault::Kind::kNone && to->kind == Fault::Kind::kNone) *to = fault;
  }
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_PASSES_INPUT_MAPS_H_
