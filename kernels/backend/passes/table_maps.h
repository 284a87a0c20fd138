// The map functions of a query on a table: conditions to a mask, and keys to the numbers of groups.
// map_function.h says what those are.

#ifndef WARPFOLD_KERNELS_BACKEND_PASSES_TABLE_MAPS_H_
#define WARPFOLD_KERNELS_BACKEND_PASSES_TABLE_MAPS_H_

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/backend/passes/list.h"
#include "kernels/exact/atomic.h"
#include "kernels/exact/element.h"
#include "kernels/exact/portable.h"
#include "kernels/exact/value.h"

namespace warpfold::core {

// A code is an integer that orders as a column's values do, and is equal where they are. Both zeros
// have one code. So have all NaNs, which come after infinity.
WARPFOLD_INLINE uint64_t CodeOfFloat(double x) { return x != x ? ~uint64_t{0} : OrderOf(x + 0.0); }
WARPFOLD_INLINE uint64_t CodeOfSigned(int64_t x) { return static_cast<uint64_t>(x) ^ kSignBit; }

// The passes over all rows take a few neighbours at a time. They then share the choice of a type,
// and on a GPU their loads overlap.
struct RowRun {
  static constexpr int kRows = 4;

  WARPFOLD_INLINE RowRun(int64_t number, int64_t rows)
      : first(number * kRows), count(static_cast<int>(Least<int64_t>(rows - first, kRows))) {}

  // Past the end of the table, the last row stands in.
  WARPFOLD_INLINE int64_t operator[](int i) const { return first + Least(i, count - 1); }

  // A bit for each row that has a non-zero byte. With no bytes, that is every row.
  WARPFOLD_INLINE uint32_t Marked(const uint8_t* bytes) const {
    uint32_t marked = (1U << count) - 1;
    if (bytes == nullptr) return marked;
    WARPFOLD_UNROLL
    for (int i = 0; i < kRows; ++i) marked &= bytes[(*this)[i]] != 0 ? ~0U : ~(1U << i);
    return marked;
  }

  // Writes a value for each row. `to` is aligned to a run, and has room for whole runs.
  template <class T>
  WARPFOLD_INLINE void Store(T* to, const T (&values)[kRows]) const {
    struct alignas(sizeof values) Run {
      T values[kRows];
    };
    *reinterpret_cast<Run*>(to + first) = {{values[0], values[1], values[2], values[3]}};
  }

  int64_t first;
  int count;
};

struct ColumnView {
  const std::byte* values = nullptr;
  DType dtype = DType::kU8;
  const uint8_t* valid = nullptr;  // Null if no row is null.
  // If set, the values are indices into this, which has their codes.
  const uint32_t* ranks = nullptr;

  WARPFOLD_INLINE bool IsNull(int64_t row) const { return valid != nullptr && valid[row] == 0; }

  WARPFOLD_INLINE uint64_t Code(int64_t row) const {
    return VisitElement(dtype, [&]<class E>(E) { return CodeAs<E>(row); });
  }

  WARPFOLD_INLINE void Codes(RowRun run, uint64_t (&codes)[RowRun::kRows]) const {
    VisitElement(dtype, [&]<class E>(E) {
      WARPFOLD_UNROLL
      for (int i = 0; i < RowRun::kRows; ++i) codes[i] = CodeAs<E>(run[i]);
    });
  }

  template <class E>
  WARPFOLD_INLINE uint64_t CodeAs(int64_t row) const {
    using Stored = typename E::Stored;
    const auto stored = LoadStored<Stored>(values, row);
    if constexpr (std::is_same_v<E, Element<DType::kU32>>) {
      return ranks != nullptr ? ranks[stored] : stored;
    } else if constexpr (std::is_floating_point_v<Stored> ||
                         std::is_same_v<E, Element<DType::kF16>>) {
      return CodeOfFloat(E::Widen(stored));
    } else if constexpr (std::is_signed_v<Stored>) {
      return CodeOfSigned(stored);
    } else {
      return stored;
    }
  }
};

// Holds where a code lies from `low` to `high` and is one of any `members`, or if it is `negated`,
// where not.
struct RowCondition {
  ColumnView column;
  uint64_t low = 0;
  uint64_t high = ~uint64_t{0};
  const uint64_t* members = nullptr;  // Ascending, from `low` to `high`.
  int64_t member_count = 0;
  bool negated = false;
  bool holds_for_null = false;

  // A bit for each row where it holds.
  WARPFOLD_INLINE uint32_t Holds(RowRun run) const {
    uint32_t inside = ~0U;
    if (low != 0 || high != ~uint64_t{0} || members != nullptr) {
      uint64_t codes[RowRun::kRows];
      column.Codes(run, codes);
      WARPFOLD_UNROLL
      for (int i = 0; i < RowRun::kRows; ++i) inside &= Contains(codes[i]) ? ~0U : ~(1U << i);
    }
    const uint32_t valid = run.Marked(column.valid);
    return ((negated ? ~inside : inside) & valid) | (holds_for_null ? ~valid : 0);
  }

  WARPFOLD_INLINE bool Contains(uint64_t code) const {
    if (code < low || code > high) return false;
    return members == nullptr || members[LowerBound(members, member_count, code)] == code;
  }
};

// For each run of rows: writes whether `within` keeps each row, and every condition holds for it.
struct TestRows {
  const RowCondition* conditions = nullptr;
  int count = 0;
  int64_t rows = 0;
  const uint8_t* within = nullptr;  // May be null.
  uint8_t* kept = nullptr;

  WARPFOLD_INLINE void operator()(int64_t number) const {
    const RowRun run(number, rows);
    uint32_t alive = run.Marked(within);
    for (int i = 0; i < count && alive != 0; ++i) alive &= conditions[i].Holds(run);
    uint8_t bytes[RowRun::kRows];
    WARPFOLD_UNROLL
    for (int i = 0; i < RowRun::kRows; ++i) bytes[i] = alive >> i & 1;
    run.Store(kept, bytes);
  }
};

// A column of keys. Where all keys have few enough codes, it is one digit of a slot's number, in
// base `radix`: its code less `low`, or for null, the last digit.
struct KeyColumn {
  ColumnView column;
  uint64_t low = 0;
  uint32_t radix = 0;
};

// A slot for each distinct combination of keys. The first row to reach a slot claims it, and stands
// for its keys from then on. So a slot is one word, however many and however wide the keys are.
struct SlotTable {
  uint32_t* slots = nullptr;  // The row that claimed each, plus one. Zero is free.
  uint64_t* claimed = nullptr;
  uint64_t* leaders = nullptr;  // The first `room` of those rows, in no order.
  uint64_t room = 0;

  // The row that holds the slot, which is `row` if it was free.
  WARPFOLD_INLINE int64_t Claim(uint32_t slot, int64_t row) const {
    const auto mine = static_cast<uint32_t>(row + 1);
#ifdef __CUDA_ARCH__
    // A claim never changes, so a cached copy is either right or zero.
    uint32_t seen = slots[slot];
    if (seen == 0) seen = atomicCAS(slots + slot, 0, mine);
#else
    uint32_t seen = __atomic_load_n(slots + slot, __ATOMIC_RELAXED);
    if (seen == 0) {
      __atomic_compare_exchange_n(slots + slot, &seen, mine, false, __ATOMIC_RELAXED,
                                  __ATOMIC_RELAXED);
    }
#endif
    if (seen != 0) return int64_t{seen} - 1;
    if (const uint64_t place = FetchAdd(claimed, 1); place < room) leaders[place] = row;
    return row;
  }

  WARPFOLD_INLINE bool Overfull() const {
#ifdef __CUDA_ARCH__
    return *static_cast<volatile uint64_t*>(claimed) > room;
#else
    return __atomic_load_n(claimed, __ATOMIC_RELAXED) > room;
#endif
  }
};

// What the two ways to find slots share. A row that is not kept gets slot 0, and claims none.
struct KeyedRows {
  const KeyColumn* keys = nullptr;
  int key_count = 0;
  int64_t rows = 0;
  const uint8_t* kept = nullptr;  // May be null.
  SlotTable table;
  uint32_t* slot_of_row = nullptr;
};

// For each run of rows: claims the slots whose numbers have the keys as their digits. With no
// `slot_of_row`, the one key is that number already.
struct PackKeys : KeyedRows {
  WARPFOLD_INLINE void operator()(int64_t number) const {
    const RowRun run(number, rows);
    const uint32_t alive = run.Marked(kept);
    uint32_t found[RowRun::kRows] = {};
    for (int k = 0; k < key_count && alive != 0; ++k) {
      const KeyColumn& key = keys[k];
      uint64_t codes[RowRun::kRows];
      key.column.Codes(run, codes);
      const uint32_t valid = run.Marked(key.column.valid);
      WARPFOLD_UNROLL
      for (int i = 0; i < RowRun::kRows; ++i) {
        const auto digit = static_cast<uint32_t>(codes[i] - key.low);
        found[i] = found[i] * key.radix + ((valid >> i & 1) != 0 ? digit : key.radix - 1);
      }
    }
    WARPFOLD_UNROLL
    for (int i = 0; i < RowRun::kRows; ++i) {
      if ((alive >> i & 1) == 0) {
        found[i] = 0;
      } else {
        table.Claim(found[i], run[i]);
      }
    }
    if (slot_of_row != nullptr) run.Store(slot_of_row, found);
  }
};

// For each row from `first` on: finds its slot by linear probing from the hash of its keys. Once
// the table is overfull, the slots that rows get mean nothing.
struct HashKeys : KeyedRows {
  static constexpr uint32_t kProbesBetweenChecks = 16;

  int64_t first = 0;
  uint32_t last_slot = 0;  // One less than a power of two.
  uint64_t seed = 0;       // Drawn at random, so that no data can be made to collide.

  WARPFOLD_INLINE void operator()(int64_t i) const {
    const int64_t row = first + i;
    slot_of_row[row] = kept == nullptr || kept[row] != 0 ? Find(row) : 0;
  }

  WARPFOLD_INLINE uint32_t Find(int64_t row) const {
    uint32_t slot = static_cast<uint32_t>(Hash(row) >> 32) & last_slot;
    for (uint32_t probes = 1; !Equal(row, table.Claim(slot, row)); ++probes) {
      if (probes % kProbesBetweenChecks == 0 && table.Overfull()) break;
      slot = (slot + 1) & last_slot;
    }
    return slot;
  }

  WARPFOLD_INLINE uint64_t Hash(int64_t row) const {
    constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;  // 2^64 over the golden ratio.
    uint64_t hash = seed;
    for (int k = 0; k < key_count; ++k) {
      const ColumnView& column = keys[k].column;
      hash = column.IsNull(row) ? hash * kOdd + 1 : hash ^ column.Code(row);
      hash = (hash ^ hash >> 32) * kOdd;
      hash = (hash ^ hash >> 29) * kOdd;
    }
    return hash;
  }

  WARPFOLD_INLINE bool Equal(int64_t row, int64_t other) const {
    for (int k = 0; k < key_count; ++k) {
      const ColumnView& column = keys[k].column;
      const bool null = column.IsNull(row);
      if (null != column.IsNull(other) || (!null && column.Code(row) != column.Code(other))) {
        return false;
      }
    }
    return true;
  }
};

// For each entry of a list of rows: sets its key to the row's code less `low`, or to whether the
// row is null.
struct LabelRows {
  ColumnView column;
  uint64_t low = 0;
  bool by_null = false;
  bool number_rows = false;  // Whether to make entry i stand for row i first.
  List list;

  WARPFOLD_INLINE void operator()(int64_t i) const {
    if (number_rows) list.indices[i] = i;
    const auto row = static_cast<int64_t>(list.indices[i]);
    const bool null = column.IsNull(row);
    list.keys[i] = by_null || null ? uint64_t{by_null && null} : column.Code(row) - low;
  }
};

// For each group, in order: writes its number into its slot.
struct NumberGroups {
  const uint64_t* leaders = nullptr;
  const uint32_t* slot_of_row = nullptr;
  uint32_t* slots = nullptr;

  WARPFOLD_INLINE void operator()(int64_t group) const {
    slots[slot_of_row[leaders[group]]] = static_cast<uint32_t>(group);
  }
};

// For each row: looks its number up in `numbers`. A row that is not kept gets 0. `to` may be
// `from`.
struct Renumber {
  const uint32_t* from = nullptr;
  const uint32_t* numbers = nullptr;
  const uint8_t* kept = nullptr;  // May be null.
  uint32_t* to = nullptr;

  WARPFOLD_INLINE void operator()(int64_t row) const {
    to[row] = kept == nullptr || kept[row] != 0 ? numbers[from[row]] : 0;
  }
};

// Calls visit() with a zero of the unsigned type that has this many bytes.
template <class Visitor>
WARPFOLD_INLINE void VisitWidth(int bytes, Visitor&& visit) {
  if (bytes == 8) return visit(uint64_t{0});
  if (bytes == 4) return visit(uint32_t{0});
  return bytes == 2 ? visit(uint16_t{0}) : visit(uint8_t{0});
}

// For each of some rows: copies its value to a packed array.
struct GatherRows {
  const std::byte* from = nullptr;
  int bytes = 0;  // Of a value.
  const uint64_t* rows = nullptr;
  std::byte* to = nullptr;

  WARPFOLD_INLINE void operator()(int64_t i) const {
    VisitWidth(bytes, [&]<class Bits>(Bits) {
      reinterpret_cast<Bits*>(to)[i] = LoadStored<Bits>(from, static_cast<int64_t>(rows[i]));
    });
  }
};

// For each value that `spared` does not mark: sets it to the low bytes of `bits`.
struct FillValues {
  std::byte* values = nullptr;
  int bytes = 1;
  uint64_t bits = 0;
  const uint8_t* spared = nullptr;  // May be null.

  WARPFOLD_INLINE void operator()(int64_t i) const {
    if (spared != nullptr && spared[i] != 0) return;
    VisitWidth(bytes, [&]<class Bits>(Bits) {
      reinterpret_cast<Bits*>(values)[i] = static_cast<Bits>(bits);
    });
  }
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_PASSES_TABLE_MAPS_H_
