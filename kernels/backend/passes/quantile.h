// Where a quantile lies among sorted elements, and its value there.

#ifndef WARPFOLD_KERNELS_BACKEND_PASSES_QUANTILE_H_
#define WARPFOLD_KERNELS_BACKEND_PASSES_QUANTILE_H_

#include <cmath>
#include <cstdint>

#include "kernels/exact/big_float.h"
#include "kernels/exact/bounded_error.h"
#include "kernels/exact/outcome.h"
#include "kernels/exact/value.h"

namespace warpfold::core {

struct QuantilePlace {
  // The neighbours, counted from the greatest element. They are one if the fraction is zero.
  int64_t lower;
  int64_t upper;
  double fraction;

  // For n > 0.
  WARPFOLD_INLINE static QuantilePlace Of(double q, int64_t n) {
    const double h = q * static_cast<double>(n - 1);
    const int64_t lower = n - 1 - static_cast<int64_t>(h);
    const double fraction = h - floor(h);
    return {lower, fraction == 0 ? lower : lower - 1, fraction};
  }
};

// What Interpolate() needs at most: about 100 digits each for the result, for its two terms, and
// for the two elements.
inline constexpr int kInterpolationDigits = 384;

// The point at `fraction` of the way up from x to y, which are not NaN. Without digits it may be
// kUndecided.
WARPFOLD_INLINE Outcome Interpolate(Value x, Value y, double fraction, DType to, uint32_t* digits) {
  if (y.AtMost(x)) return Outcome::Float({x.x + 0.0, x.rest}, to);
  if (!x.IsFinite() || !y.IsFinite()) return Outcome::Float(x.x + y.x);
  if (digits == nullptr) {
    const Bounded from{x.x, x.rest};
    return (from - Bounded{fraction} * (from - Bounded{y.x, y.rest})).Round(to);
  }
  Digits arena{digits};
  const auto number = [&](double part) { return BigFloat(arena, Decompose(part)); };
  const BigFloat from = number(x.x) - number(-x.rest);
  return (from - number(fraction) * (from - (number(y.x) - number(-y.rest)))).Round(to);
}

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_PASSES_QUANTILE_H_
