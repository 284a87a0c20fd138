// The two ways in which a finalizer reads a state: exactly, and quickly.

#ifndef WARPFOLD_KERNELS_REDUCERS_TOTALS_H_
#define WARPFOLD_KERNELS_REDUCERS_TOTALS_H_

#include <cstdint>

#include "kernels/exact/big_float.h"
#include "kernels/exact/bounded_error.h"
#include "kernels/exact/words.h"
#include "kernels/reducers/finalize.h"
#include "kernels/reducers/layout.h"
#include "kernels/reducers/reducers.h"

namespace warpfold::core {

// Room for the numbers of one finalizer. A correlation of doubles needs the most: three comoments,
// each about five slots long with its steps, two products of them, and one rounding boundary.
struct Arena {
  static constexpr int kDigits = 3 * 5 * (kMaxSlotWords + 4) + 3 * 2 * (kMaxSlotWords + 12);

  WARPFOLD_INLINE Digits Reset() { return {digits}; }

  uint32_t digits[kDigits];
};

struct StateView {
  const Layout& layout;
  ConstWords state;

  WARPFOLD_INLINE Word Count(Reducer r) const { return state[layout.slot(r).offset]; }
  WARPFOLD_INLINE Extreme Best(Reducer r) const {
    return Extreme::Read(state + layout.slot(r).offset);
  }
  WARPFOLD_INLINE uint32_t Specials(Reducer r) const { return static_cast<uint32_t>(Count(r)); }
};

struct ExactTotals : StateView {
  using Number = BigFloat;

  Digits& arena;

  WARPFOLD_INLINE Number Sum(Reducer r) const { return {arena, state, layout.slot(r)}; }
  WARPFOLD_INLINE Number Whole(Word n) const { return {arena, Parts{false, n, 0}}; }
};

// Its finalizer may answer kUndecided.
struct QuickTotals : StateView {
  using Number = Bounded;

  WARPFOLD_INLINE Number Sum(Reducer r) const { return Bounded::Of(state, layout.slot(r)); }
  WARPFOLD_INLINE static Number Whole(Word n) { return Bounded::Whole(n); }
};

// The arena's contents do not matter.
WARPFOLD_NOINLINE Outcome FinalizeExactly(Op op, const Layout& layout, ConstWords state,
                                          Arena& arena) {
  Digits digits = arena.Reset();
  const ExactTotals totals{{layout, state}, digits};
  return Finalizer(layout, totals)(op);
}

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_REDUCERS_TOTALS_H_
