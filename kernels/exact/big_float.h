// Exact arithmetic on finished sums, and the one rounding that ends it. It allocates nothing, so it
// runs on the device too.

#ifndef WARPFOLD_KERNELS_EXACT_BIG_FLOAT_H_
#define WARPFOLD_KERNELS_EXACT_BIG_FLOAT_H_

#include <cmath>
#include <cstdint>

#include "kernels/exact/error_free.h"
#include "kernels/exact/long_sum.h"
#include "kernels/exact/outcome.h"
#include "kernels/exact/portable.h"

namespace warpfold::core {

// Where the next number's digits go. There must be room for all that are made.
struct Digits {
  uint32_t* next;
};

// A sign and a run of 32-bit digits with no zeros at either end. Work grows with the digits in use,
// which are few for ordinary data. The digits lie in an arena, and never change once made.
class BigFloat {
 public:
  WARPFOLD_NOINLINE BigFloat(Digits& arena, Parts parts)
      : BigFloat(arena, parts.negative, parts.exponent >> 5, 3) {
    const __uint128_t shifted = static_cast<__uint128_t>(parts.mantissa) << (parts.exponent & 31);
    for (int i = 0; i < size_; ++i) digits_[i] = static_cast<uint32_t>(shifted >> (kDigitBits * i));
    Trim();
  }

  // The finite part of a long sum, whose carries may be pending.
  WARPFOLD_NOINLINE BigFloat(Digits& arena, ConstWords state, Slot slot)
      : BigFloat(arena, false, slot.low / kDigitBits, slot.words - 1) {
    Word carry = 0;
    for (int i = 0; i < size_; ++i) {
      carry += state[slot.offset + 1 + i];
      digits_[i] = static_cast<uint32_t>(carry);
      carry = CarryOf(carry);
    }
    FinishTwosComplement(carry != 0);
  }

  WARPFOLD_INLINE bool IsZero() const { return size_ == 0; }

  WARPFOLD_NOINLINE BigFloat operator*(const BigFloat& other) const {
    BigFloat product(*arena_, negative_ != other.negative_, low_ + other.low_, size_ + other.size_);
    for (int j = 0; j < other.size_; ++j) product.digits_[j] = 0;
    for (int i = 0; i < size_; ++i) {
      uint64_t carry = 0;
      for (int j = 0; j < other.size_; ++j) {
        carry += uint64_t{digits_[i]} * other.digits_[j] + product.digits_[i + j];
        product.digits_[i + j] = static_cast<uint32_t>(carry);
        carry >>= kDigitBits;
      }
      product.digits_[i + other.size_] = static_cast<uint32_t>(carry);
    }
    product.Trim();
    return product;
  }

  WARPFOLD_NOINLINE BigFloat operator-(const BigFloat& other) const {
    const int low = Least(low_, other.low_);
    BigFloat difference(*arena_, false, low, Greatest(high(), other.high()) + 1 - low);
    int64_t carry = 0;
    for (int i = 0; i < difference.size_; ++i) {
      carry += SignedDigit(low + i) - other.SignedDigit(low + i);
      difference.digits_[i] = static_cast<uint32_t>(carry);
      carry >>= kDigitBits;
    }
    difference.FinishTwosComplement(carry != 0);
    return difference;
  }

  // Each of these rounds once, to nearest with ties to even. A divisor must be positive, and the
  // number under a root not negative.
  WARPFOLD_INLINE Outcome Round(DType to = DType::kF64) const {
    return Over(BigFloat(*arena_, Parts{false, 1, 0}), to);
  }
  WARPFOLD_INLINE Outcome Over(const BigFloat& divisor, DType to) const {
    return Signed(RoundMagnitude(divisor, false, to));
  }
  WARPFOLD_INLINE Outcome RootOver(const BigFloat& divisor, DType to) const {
    return {RoundMagnitude(divisor, true, to)};
  }
  WARPFOLD_INLINE Outcome OverRoot(const BigFloat& square, DType to) const {
    return Signed((*this * *this).RoundMagnitude(square, true, to));
  }

  // For a whole number.
  WARPFOLD_INLINE Outcome ToInteger(bool as_unsigned) const {
    if (high() > 2) return {0, Verdict::kOverflow};
    return Outcome::Integer(negative_, uint64_t{Digit(1)} << kDigitBits | Digit(0), as_unsigned);
  }

 private:
  WARPFOLD_INLINE BigFloat(Digits& arena, bool negative, int low, int size)
      : arena_(&arena), digits_(arena.next), negative_(negative), low_(low), size_(size) {
    arena.next += size;
  }

  WARPFOLD_INLINE int high() const { return low_ + size_; }

  // The digit worth 2^(32 place).
  WARPFOLD_INLINE uint32_t Digit(int place) const {
    return place >= low_ && place < high() ? digits_[place - low_] : 0;
  }
  WARPFOLD_INLINE int64_t SignedDigit(int place) const {
    return negative_ ? -int64_t{Digit(place)} : int64_t{Digit(place)};
  }

  WARPFOLD_INLINE Outcome Signed(uint64_t magnitude) const {
    return {negative_ ? magnitude | kSignBit : magnitude};
  }

  // Turns digits in two's complement into a sign and a magnitude.
  WARPFOLD_INLINE void FinishTwosComplement(bool negative) {
    negative_ = negative;
    uint64_t carry = 1;
    for (int i = 0; negative && i < size_; ++i) {
      carry += ~digits_[i];
      digits_[i] = static_cast<uint32_t>(carry);
      carry >>= kDigitBits;
    }
    Trim();
  }

  WARPFOLD_INLINE void Trim() {
    while (size_ > 0 && digits_[size_ - 1] == 0) --size_;
    if (size_ == 0) {
      negative_ = false;
      low_ = 0;
      return;
    }
    for (; *digits_ == 0; ++digits_, ++low_) --size_;
  }

  // The sign of |this| - |other|, for numbers that are not zero.
  WARPFOLD_INLINE int CompareMagnitude(const BigFloat& other) const {
    if (high() != other.high()) return high() < other.high() ? -1 : 1;
    for (int place = high() - 1; place >= Least(low_, other.low_); --place) {
      if (Digit(place) != other.Digit(place)) return Digit(place) < other.Digit(place) ? -1 : 1;
    }
    return 0;
  }

  // |this| / 2^(32 high()), to within an ulp or so.
  WARPFOLD_INLINE double Leading() const {
    return (Digit(high() - 1) + (Digit(high() - 2) + Digit(high() - 3) * 0x1p-32) * 0x1p-32) *
           0x1p-32;
  }

  // The sign of |this| / divisor, or of its root, minus a positive number.
  WARPFOLD_NOINLINE int SideOf(Parts parts, const BigFloat& divisor, bool root) const {
    const Digits mark = *arena_;
    const BigFloat point(*arena_, parts);
    const int side = CompareMagnitude(root ? point * point * divisor : point * divisor);
    *arena_ = mark;
    return side;
  }

  // Whether |this| / divisor, or its root, rounds to something above the double `bits`. That is an
  // exact comparison with the midpoint between that double and the next.
  WARPFOLD_INLINE bool RoundsAbove(uint64_t bits, const BigFloat& divisor, bool root) const {
    const Parts below = Decompose(FromBits(bits));
    const int side = SideOf({false, 2 * below.mantissa + 1, below.exponent - 1}, divisor, root);
    return side > 0 || (side == 0 && bits % 2 == 1);
  }

  // An estimate in doubles is a few ulps off at most, and exact comparisons walk it to the answer.
  // The bits of non-negative doubles count up in order, so subnormals and infinity need no case.
  WARPFOLD_NOINLINE uint64_t RoundMagnitude(const BigFloat& divisor, bool root, DType to) const {
    if (IsZero()) return 0;
    const double ratio = Leading() / divisor.Leading();
    const int exponent = kDigitBits * (high() - divisor.high());
    uint64_t bits = ToBits(root ? ldexp(sqrt(ratio), exponent / 2) : ldexp(ratio, exponent));
    while (bits < kInfinityBits && RoundsAbove(bits, divisor, root)) ++bits;
    while (bits > 0 && !RoundsAbove(bits - 1, divisor, root)) --bits;
    if (to == DType::kF64 || bits == 0 || bits == kInfinityBits) return bits;
    const double side = SideOf(Decompose(FromBits(bits)), divisor, root);
    return ToBits(RoundTo(to, {FromBits(bits), side}));
  }

  Digits* arena_;
  uint32_t* digits_;
  bool negative_;
  int low_;  // digits_[i] is worth 2^(32 (low_ + i)).
  int size_;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_EXACT_BIG_FLOAT_H_
