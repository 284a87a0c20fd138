// Floating-point steps that lose nothing. They rely on round-to-nearest, and on the compiler not
// contracting a product and a sum into one FMA; the build forbids that.

#ifndef WARPFOLD_KERNELS_EXACT_ERROR_FREE_H_
#define WARPFOLD_KERNELS_EXACT_ERROR_FREE_H_

#include <cmath>
#include <cstdint>

#include "kernels/exact/portable.h"

namespace warpfold::core {

// Fewer than 2^62 terms below this bound cannot overflow a double.
inline constexpr double kSummableBound = 0x1p960;
// From here up, the rounding error of a product is itself a double.
inline constexpr double kExactProductFloor = 0x1p-960;

// A rounded result and what the rounding dropped. Their sum is exact.
struct Split {
  double rounded;
  double error;
};

// Exact unless the sum overflows, or a term is within an ulp of doing so (Knuth).
WARPFOLD_INLINE Split TwoSum(double x, double y) {
  const double sum = x + y;
  const double y_taken = sum - x;
  return {sum, (x - (sum - y_taken)) + (y - y_taken)};
}

// Exact if the product is finite, and either at least kExactProductFloor or has a zero factor.
WARPFOLD_INLINE Split TwoProduct(double x, double y) {
  const double product = x * y;
  return {product, fma(x, y, -product)};
}

// Rounds to odd: of the two doubles around an inexact sum, it takes the one whose last bit is set.
// That keeps the value off every tie of a coarser rounding, and on the right side of it.
WARPFOLD_INLINE double ToOdd(Split sum) {
  const uint64_t bits = ToBits(sum.rounded);
  if (sum.error == 0 || bits % 2 == 1) return sum.rounded;
  return FromBits((sum.error < 0) == (bits >= kSignBit) ? bits + 1 : bits - 1);
}

// x + y + z, rounded once, for terms below kSummableBound. The two errors are added with rounding
// to odd, which keeps enough of them for the last addition to break a tie the right way (Boldo and
// Melquiond).
WARPFOLD_INLINE double RoundedSum(double x, double y, double z) {
  const Split inner = TwoSum(y, z);
  const Split outer = TwoSum(x, inner.rounded);
  return outer.rounded + ToOdd(TwoSum(outer.error, inner.error));
}

// A finite double as (negative ? -1 : 1) * mantissa * 2^exponent.
struct Parts {
  bool negative;
  uint64_t mantissa;
  int exponent;
};

WARPFOLD_INLINE Parts Decompose(double x) {
  constexpr uint64_t kHiddenBit = uint64_t{1} << 52;
  const uint64_t bits = ToBits(x);
  const int field = static_cast<int>(bits >> 52 & 0x7ff);
  return {bits >= kSignBit, (bits & (kHiddenBit - 1)) | (field != 0 ? kHiddenBit : 0),
          Greatest(field, 1) - 1075};
}

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_EXACT_ERROR_FREE_H_
