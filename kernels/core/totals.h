// The two ways in which a finalizer reads a state: exactly, and quickly.

#ifndef WARPFOLD_KERNELS_CORE_TOTALS_H_
#define WARPFOLD_KERNELS_CORE_TOTALS_H_

#include <cstdint>

#include "kernels/core/ball.h"
#include "kernels/core/big_float.h"
#include "kernels/core/finalize.h"
#include "kernels/core/layout.h"
#include "kernels/core/reducers.h"
#include "kernels/core/strided.h"

namespace warpfold::core {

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
  using Number = Ball;

  WARPFOLD_INLINE Number Sum(Reducer r) const { return Ball::Of(state, layout.slot(r)); }
  WARPFOLD_INLINE static Number Whole(Word n) { return Ball::Whole(n); }
};

// The arena's contents do not matter.
WARPFOLD_NOINLINE Outcome FinalizeExactly(Op op, const Layout& layout, ConstWords state,
                                          Arena& arena) {
  Digits digits = arena.Reset();
  const ExactTotals totals{{layout, state}, digits};
  return Finalizer(layout, totals)(op);
}

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_TOTALS_H_
