// What finalizing one operation for one group gives.

#ifndef WARPFOLD_KERNELS_EXACT_OUTCOME_H_
#define WARPFOLD_KERNELS_EXACT_OUTCOME_H_

#include <cstdint>

#include "kernels/exact/portable.h"
#include "kernels/exact/result_format.h"

namespace warpfold::core {

enum class Verdict : uint8_t {
  kNull,  // These two are also the bytes of a validity array.
  kValid,
  kOverflow,   // An integer sum that does not fit its type.
  kUndecided,  // Too close to a rounding boundary for inexact arithmetic. Never a final verdict.
};

struct Outcome {
  uint64_t bits;  // Of an i64, a u64, a bool or a double.
  Verdict verdict = Verdict::kValid;

  WARPFOLD_INLINE static Outcome Float(double x) { return {x != x ? kNanBits : ToBits(x)}; }
  WARPFOLD_INLINE static Outcome Float(Split x, DType to) {
    return Float(to == DType::kF64 ? x.rounded : RoundTo(to, x));
  }
  WARPFOLD_INLINE static Outcome Bool(bool x) { return {x ? 1U : 0U}; }
  WARPFOLD_INLINE static Outcome Null(uint64_t fill = kNanBits) { return {fill, Verdict::kNull}; }

  // (negative ? -1 : 1) * magnitude, as a u64 or an i64.
  WARPFOLD_INLINE static Outcome Integer(bool negative, uint64_t magnitude, bool as_unsigned) {
    const bool fits = as_unsigned || magnitude < kSignBit || (negative && magnitude == kSignBit);
    return {negative ? 0 - magnitude : magnitude, fits ? Verdict::kValid : Verdict::kOverflow};
  }
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_EXACT_OUTCOME_H_
