// Guesses a value's bin in a histogram by arithmetic, and says how far the guess can be trusted.

#ifndef WARPFOLD_KERNELS_BACKEND_PASSES_BIN_ESTIMATOR_H_
#define WARPFOLD_KERNELS_BACKEND_PASSES_BIN_ESTIMATOR_H_

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/exact/portable.h"
#include "kernels/reducers/plan.h"

namespace warpfold::core {

// F is float or double.
template <class F>
class BinEstimator {
 public:
  using Bits = std::conditional_t<sizeof(F) == 4, uint32_t, uint64_t>;

  struct Guess {
    Bits bin;  // Not a bin for NaN, and for a value well outside the range.
    F offset;  // From the middle of that bin, in bins.
  };

  BinEstimator(Range range, int64_t bins) : bins_(static_cast<Bits>(bins)) {
    using Limits = std::numeric_limits<F>;
    const double reach = Greatest(std::fabs(range.low), std::fabs(range.high));
    const double scale = static_cast<double>(bins) / (range.high - range.low);
    if (!(reach <= Limits::max() && scale >= Limits::min() && scale <= Limits::max())) return;
    low_ = static_cast<F>(range.low);
    scale_ = static_cast<F>(scale);
    const double moved = (low_ - range.low) * scale;
    shift_ = static_cast<F>(moved - 0.5);
    // In bins: the rounding of an edge or of a 64-bit integer, and that of the steps in Place().
    const double error =
        4 * (reach * 0x1p-52 + 0x1p-1074) * scale +
        8 * double{Limits::epsilon()} * (static_cast<double>(bins) + std::fabs(moved));
    if (error < 0.5) safe_ = static_cast<F>(0.5 - error);
  }

  WARPFOLD_INLINE Guess Place(F x) const {
    constexpr F kAnchor = sizeof(F) == 4 ? 0x1.8p23 : 0x1.8p52;  // Its last place is 1.
    const F place = std::fma(x - low_, scale_, shift_);          // Whole in the middle of a bin.
    const F anchored = place + kAnchor;
    return {BitCast<Bits>(anchored) - BitCast<Bits>(kAnchor), place - (anchored - kAnchor)};
  }

  // Whether the value is so far from an edge that no rounding can have misplaced it.
  WARPFOLD_INLINE bool IsRight(Guess guess) const {
    return guess.bin < bins_ && std::fabs(guess.offset) < safe_;
  }

  // Whether the value is in one of the two bins that meet at the edge on its offset's side.
  WARPFOLD_INLINE bool IsClose(Guess guess) const { return guess.bin < bins_ && safe_ > 0; }

 private:
  Bits bins_;
  F low_ = 0;
  F scale_ = 0;
  F shift_ = 0;
  F safe_ = 0;  // The offsets that can be trusted are below this.
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_PASSES_BIN_ESTIMATOR_H_
