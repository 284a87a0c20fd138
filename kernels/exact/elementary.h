// Logarithms and exponentials from IEEE 754's basic steps alone, so that the host and the device
// give the same bits. Their libraries do not.

#ifndef WARPFOLD_KERNELS_EXACT_ELEMENTARY_H_
#define WARPFOLD_KERNELS_EXACT_ELEMENTARY_H_

#include <cmath>
#include <cstdint>

#include "kernels/exact/error_free.h"
#include "kernels/exact/portable.h"

namespace warpfold::core {

// Double-double arithmetic, with a relative error of about 2^-104 in each step.
WARPFOLD_INLINE Split operator+(Split x, Split y) {
  const Split upper = TwoSum(x.rounded, y.rounded);
  return TwoSum(upper.rounded, upper.error + (x.error + y.error));
}

WARPFOLD_INLINE Split operator*(Split x, Split y) {
  const Split upper = TwoProduct(x.rounded, y.rounded);
  return TwoSum(upper.rounded, fma(x.rounded, y.error, fma(x.error, y.rounded, upper.error)));
}

WARPFOLD_INLINE Split operator/(Split x, Split y) {
  const double first = x.rounded / y.rounded;
  return TwoSum(first, (x + y * Split{-first, 0}).rounded / y.rounded);
}

WARPFOLD_INLINE Split Ln2() { return {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56}; }

struct Logarithm {
  int whole;
  Split fraction;  // At most a half in magnitude, and within 2^-100 of the truth.
};

// The base-2 logarithm of a positive, finite number.
WARPFOLD_NOINLINE Logarithm Log2(Split x) {
  const Parts parts = Decompose(x.rounded);
  const int width = BitWidth(parts.mantissa);
  double mantissa = static_cast<double>(parts.mantissa) * PowerOfTwo(1 - width);
  int whole = parts.exponent + width - 1;
  if (mantissa > 0x1.6a09e667f3bcdp0) {
    mantissa /= 2;
    ++whole;
  }
  const Split m{mantissa, x.error == 0 ? 0 : x.error * (mantissa / x.rounded)};

  // ln m = 2 (s + s^3 / 3 + s^5 / 5 + ...), where s^2 < 2^-5. Scaled by kScale, the coefficients of
  // the first eleven terms are whole, and doubles do for the rest.
  constexpr double kScale = 14549535;
  const Split s = (m + Split{-1, 0}) / (m + Split{1, 0});
  const Split square = s * s;
  Split series{0, 0};
  WARPFOLD_UNROLL
  for (int odd = 41; odd > 21; odd -= 2) {
    series.rounded = fma(series.rounded, square.rounded, kScale / odd);
  }
  WARPFOLD_UNROLL
  for (int odd = 21; odd > 0; odd -= 2) series = series * square + Split{kScale / odd, 0};
  constexpr Split kTwoOverScaleLn2{0x1.a9e0c9cc04cb2p-23, -0x1.69b4f0c47d93cp-78};
  return {whole, s * series * kTwoOverScaleLn2};
}

// ln(1 + x) to about an ulp, for a finite x that is not negative.
WARPFOLD_INLINE double Log1p(double x) {
  if (x < 0x1p-60) return x;
  const Logarithm log = Log2(TwoSum(1, x));
  return ((log.fraction + Split{static_cast<double>(log.whole), 0}) * Ln2()).rounded;
}

// 2^(whole + fraction), for |whole| <= 2000 and a fraction of about a half at most. Its error
// before the rounding is below 2^-70.
WARPFOLD_NOINLINE double Exp2(int whole, double fraction) {
  const Split r = Split{fraction, 0} * Ln2();
  Split series{1, 0};
  WARPFOLD_NO_UNROLL
  for (int i = 18; i > 0; --i) series = series * r / Split{static_cast<double>(i), 0} + Split{1, 0};
  return series.rounded * PowerOfTwo(whole / 2) * PowerOfTwo(whole - whole / 2);
}

// e^x 2^scale to a few ulps, where that is a normal double and |x| < 2^10.
WARPFOLD_INLINE double ScaledExp(double x, int scale) {
  constexpr double kAnchor = 0x1.8p52;  // Adding it leaves a whole number in the last bits.
  const double anchored = fma(x, 0x1.71547652b82fep0, kAnchor);
  const double whole = anchored - kAnchor;
  const double r = fma(-whole, Ln2().error, fma(-whole, Ln2().rounded, x));
  double series = 0;
  double factorial = 479001600;
  WARPFOLD_UNROLL
  for (int i = 12; i >= 0; --i) {
    series = fma(series, r, 1 / factorial);
    factorial /= Greatest(i, 1);
  }
  return series * PowerOfTwo(static_cast<int32_t>(ToBits(anchored)) + scale);
}

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_EXACT_ELEMENTARY_H_
