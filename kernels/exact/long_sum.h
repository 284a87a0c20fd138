// The exact state of a sum: a long fixed-point integer.
//
// Word 0 records the terms that were not finite. Each later word is a limb: a signed 64-bit
// integer worth 2^(low + 32 i). An addition puts less than 2^32 into each limb, so carries can wait
// for 2^31 additions, and adding two sums is plain integer addition in any order.

#ifndef WARPFOLD_KERNELS_EXACT_LONG_SUM_H_
#define WARPFOLD_KERNELS_EXACT_LONG_SUM_H_

#include <cstdint>

#include "kernels/exact/error_free.h"
#include "kernels/exact/portable.h"
#include "kernels/exact/words.h"
#include "kernels/types/dtypes.h"

namespace warpfold::core {

inline constexpr int kDigitBits = 32;
inline constexpr Word kDigitMask = 0xffffffff;

// The bits of word 0. NaN sets both, as the sum of the two infinities is NaN too.
inline constexpr uint32_t kPlusInfinity = 1;
inline constexpr uint32_t kMinusInfinity = 2;

// For a term that is not finite.
WARPFOLD_INLINE uint32_t SpecialsOf(double term) {
  return (term < 0 ? 0 : kPlusInfinity) | (term > 0 ? 0 : kMinusInfinity);
}

// The slot for up to 2^63 terms in `range`, with `low` a multiple of the digit size.
constexpr Slot SumSlot(BitRange range) {
  const int low = range.low & -kDigitBits;
  const int limbs = CeilDiv(range.high + 64 - low, kDigitBits);
  return {.words = static_cast<int16_t>(1 + limbs), .low = static_cast<int16_t>(low)};
}

// How words change when one thread owns them. The GPU has atomic counterparts.
struct Exclusive {
  WARPFOLD_INLINE static void Add(Word* word, Word amount) { *word += amount; }
  WARPFOLD_INLINE static void Or(Word* word, uint32_t bits) { *word |= bits; }
};

// Adds to a sum that lies in a state. Every amount must be a multiple of 2^low that the slot can
// hold, which is true of the terms that the slot was sized for, and of sums and pieces of them.
template <class Access = Exclusive>
class LongSum {
 public:
  WARPFOLD_INLINE LongSum(Words state, Slot slot) : words_(state + slot.offset), low_(slot.low) {}

  WARPFOLD_INLINE void AddSpecials(uint32_t specials) const {
    if (specials != 0) Access::Or(words_.first, specials);
  }

  WARPFOLD_INLINE void Add(Parts parts) const { AddParts(words_ + 1, low_, parts); }

  // For a finite x.
  WARPFOLD_INLINE void Add(double x) const { Add(Decompose(x)); }

  // Adds kScale * x * y for any finite x and y, through 128-bit integers. kScale is 1 or -2.
  template <int kScale>
  WARPFOLD_INLINE void AddProduct(double x, double y) const {
    static_assert(kScale == 1 || kScale == -2);
    AddScaledProduct(words_ + 1, low_, kScale < 0 ? -x : x, y, kScale == 1 ? 0 : 1);
  }

 private:
  WARPFOLD_NOINLINE static void AddScaledProduct(Words limbs, int low, double x, double y,
                                                 int shift) {
    const Parts left = Decompose(x);
    const Parts right = Decompose(y);
    const __uint128_t product = static_cast<__uint128_t>(left.mantissa) * right.mantissa;
    const bool negative = left.negative != right.negative;
    const int exponent = left.exponent + right.exponent + shift;
    AddParts(limbs, low, {negative, static_cast<uint64_t>(product), exponent});
    AddParts(limbs, low, {negative, static_cast<uint64_t>(product >> 64), exponent + 64});
  }

  // Out of line: on the GPU this is the rare path of many unrolled loops.
  WARPFOLD_NOINLINE static void AddParts(Words limbs, int low, Parts parts) {
    if (parts.mantissa == 0) return;
    int shift = parts.exponent - low;
    if (shift < 0) {  // Only zeros are shifted out.
      parts.mantissa >>= -shift;
      shift = 0;
    }
    limbs = limbs + shift / kDigitBits;
    shift %= kDigitBits;
    const uint64_t upper = parts.mantissa >> (kDigitBits - shift);
    const Word digits[] = {parts.mantissa << shift & kDigitMask, upper & kDigitMask,
                           upper >> kDigitBits};
    WARPFOLD_UNROLL
    for (int i = 0; i < 3; ++i) {
      // A zero digit may lie beyond the last limb.
      if (digits[i] != 0) Access::Add(&limbs[i], parts.negative ? 0 - digits[i] : digits[i]);
    }
  }

  Words words_;
  int low_;
};

// What a limb holds beyond its digit.
WARPFOLD_INLINE Word CarryOf(Word limb) {
  return static_cast<Word>(static_cast<int64_t>(limb) >> kDigitBits);
}

// Settles the carries. Every limb but the last is then a digit, and the last holds the sign, so
// equal sums have equal words.
WARPFOLD_INLINE void Normalize(Words state, Slot slot) {
  const Words words = state + slot.offset;
  Word carry = 0;
  for (int i = 1; i < slot.words; ++i) {
    const Word limb = words[i];
    const Word settled = i + 1 < slot.words ? (limb + carry) & kDigitMask : limb + carry;
    carry = CarryOf(limb + carry);
    if (settled != limb) words[i] = settled;
  }
}

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_EXACT_LONG_SUM_H_
