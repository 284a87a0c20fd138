// Rounding to the float types that results may have. Until it is stored, a result of a narrow type
// is held as the double of the same value.

#ifndef WARPFOLD_KERNELS_EXACT_RESULT_FORMAT_H_
#define WARPFOLD_KERNELS_EXACT_RESULT_FORMAT_H_

#include <cmath>
#include <cstdint>

#include "kernels/exact/error_free.h"
#include "kernels/exact/portable.h"
#include "kernels/types/dtypes.h"

namespace warpfold::core {

// The nearest value of type `to`, with ties to even. `value.rounded` is the double nearest to the
// true value. Of `value.error` only the sign counts, which breaks what would seem to be a tie.
WARPFOLD_NOINLINE double RoundTo(DType to, Split value) {
  if (to == DType::kF64 || value.rounded == 0 || std::isnan(value.rounded)) return value.rounded;
  const int precision = to == DType::kF32 ? 24 : to == DType::kF16 ? 11 : 8;
  const int least_unit = to == DType::kF32 ? -149 : to == DType::kF16 ? -24 : -133;
  const double limit = to == DType::kF16 ? 0x1p16 : 0x1p128;
  double size = std::fabs(value.rounded);
  if (size < limit) {
    size = std::fabs(ToOdd(value));
    const int unit = Greatest(static_cast<int>(ToBits(size) >> 52) - 1022 - precision, least_unit);
    const double anchor = PowerOfTwo(unit + 52);  // Its last place is worth 2^unit.
    size = (size + anchor) - anchor;
  }
  return copysign(size < limit ? size : double{INFINITY}, value.rounded);
}

// The bits in memory of a value that f32, bf16 or f16 holds. Every NaN becomes the one quiet NaN.
WARPFOLD_INLINE uint32_t NarrowBits(DType dtype, double x) {
  const uint32_t single = x != x ? 0x7fc00000 : BitCast<uint32_t>(static_cast<float>(x));
  if (dtype != DType::kF16) return dtype == DType::kF32 ? single : single >> 16;
  const uint32_t sign = single >> 16 & 0x8000;
  if (!(std::fabs(x) < double{INFINITY})) return sign | (single >> 13 & 0x7fff);
  // The scale moves f16's exponents, subnormal ones included, to the low end of f32's.
  return sign | BitCast<uint32_t>(static_cast<float>(std::fabs(x) * 0x1p-112)) >> 13;
}

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_EXACT_RESULT_FORMAT_H_
