// Quick arithmetic that knows how wrong it may be.
//
// A bounded number is a double-double and a bound on its distance from the true value. The bound
// adds up the bits that were really dropped, so it is zero while the arithmetic is exact, and ties
// stay decidable. A bounded number rounds only if all its points round alike; otherwise it says
// kUndecided, and BigFloat must do the work. An overflow makes a NaN or an infinity, which is
// undecided too.

#ifndef WARPFOLD_KERNELS_EXACT_BOUNDED_ERROR_H_
#define WARPFOLD_KERNELS_EXACT_BOUNDED_ERROR_H_

#include <cmath>
#include <cstdint>

#include "kernels/exact/error_free.h"
#include "kernels/exact/long_sum.h"
#include "kernels/exact/outcome.h"
#include "kernels/exact/portable.h"
#include "kernels/exact/words.h"

namespace warpfold::core {

// The operators and roundings are those of BigFloat.
struct Bounded {
  // More than an underflow can lose in any one step.
  static constexpr double kTiny = 0x1p-1000;

  double high = 0;
  double low = 0;
  // Rounded to nearest like everything else, so every use allows a factor of two.
  double radius = 0;

  WARPFOLD_INLINE static Bounded Whole(uint64_t n) {
    return {static_cast<double>(n), 0, n >> 53 == 0 ? 0.0 : 0x1p11};
  }

  // The finite part of a long sum, whose carries may be pending.
  WARPFOLD_NOINLINE static Bounded Of(ConstWords state, Slot slot) {
    Bounded number;
    Word carry = 0;
    const ConstWords limbs = state + (slot.offset + 1);
    const int count = slot.words - 1;
    constexpr int kInFlight = 4;
    for (int first = 0; first < count; first += kInFlight) {
      Word loaded[kInFlight];
      WARPFOLD_UNROLL
      for (int i = 0; i < kInFlight; ++i) loaded[i] = first + i < count ? limbs[first + i] : 0;
      WARPFOLD_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        carry += loaded[i];
        if (carry == 0) continue;
        // Signed digits, so that a negative sum has no run of ones up to the top.
        const auto digit = static_cast<int32_t>(carry);
        carry = CarryOf(carry - digit);
        number.AddDigit(digit, slot.low + kDigitBits * (first + i));
      }
    }
    if (carry != 0) number.radius = INFINITY;
    return number;
  }

  WARPFOLD_INLINE void Add(double x) {
    const Split upper = TwoSum(high, x);
    const Split lower = TwoSum(low, upper.error);
    high = upper.rounded;
    low = lower.rounded;
    radius += std::fabs(lower.error);
  }

  WARPFOLD_INLINE void AddProduct(double x, double y) {
    if (x == 0 || y == 0) return;
    const Split product = TwoProduct(x, y);
    Add(product.rounded);
    Add(product.error);
    if (std::fabs(product.rounded) < kExactProductFloor) radius += kTiny;
  }

  WARPFOLD_INLINE bool IsZero() const { return high == -low && radius == 0; }

  WARPFOLD_NOINLINE Bounded operator*(Bounded other) const {
    Bounded product;
    product.AddProduct(high, other.high);
    product.AddProduct(high, other.low);
    product.AddProduct(low, other.high);
    product.AddProduct(low, other.low);
    if (radius != 0 || other.radius != 0) {
      product.radius += radius * other.Bound() + other.radius * Bound() + kTiny;
    }
    if (!(Bound() + other.Bound() < double{INFINITY})) product.radius = INFINITY;
    return product;
  }

  WARPFOLD_INLINE Bounded operator-(Bounded other) const {
    Bounded difference{high, low, radius + other.radius};
    difference.Add(-other.high);
    // After a cancellation, this frees the low word for what follows.
    difference = difference.Tight();
    difference.Add(-other.low);
    return difference;
  }

  WARPFOLD_INLINE Outcome Round(DType to = DType::kF64) const {
    const Bounded number = Tight();
    // The second term outweighs the rounding of the sums that the first goes into.
    const double reach = radius == 0 ? 0 : 2 * radius + std::fabs(number.low) * 0x1p-50;
    if (to != DType::kF64) return RoundNarrow(number.high, number.low, reach, to);
    const bool decided = number.high + (number.low - reach) == number.high + (number.low + reach) &&
                         std::fabs(number.high) < 0x1p1023;
    return {ToBits(number.high + 0.0), decided ? Verdict::kValid : Verdict::kUndecided};
  }
  WARPFOLD_INLINE Outcome Over(Bounded divisor, DType to) const {
    return Divide(divisor).Round(to);
  }
  WARPFOLD_INLINE Outcome RootOver(Bounded divisor, DType to) const {
    return Divide(divisor).Root().Round(to);
  }
  WARPFOLD_INLINE Outcome OverRoot(Bounded square, DType to) const {
    return Over(square.Root(), to);
  }

  WARPFOLD_INLINE Outcome ToInteger(bool as_unsigned) const {
    const Bounded number = Tight();
    if (!(radius == 0 && std::fabs(number.high) < 0x1p63)) return {0, Verdict::kUndecided};
    const int64_t whole = static_cast<int64_t>(number.high) + static_cast<int64_t>(number.low);
    return Outcome::Integer(whole < 0, whole < 0 ? -whole : whole, as_unsigned);
  }

 private:
  // Rounding keeps order, so if both ends give one result, so does every point between them.
  WARPFOLD_NOINLINE static Outcome RoundNarrow(double high, double low, double reach, DType to) {
    const uint64_t lower = ToBits(RoundTo(to, TwoSum(high + 0.0, low - reach)));
    const uint64_t upper = reach == 0 ? lower : ToBits(RoundTo(to, TwoSum(high, low + reach)));
    const bool decided = lower == upper && std::fabs(high) + reach < 0x1p1023;
    return {lower, decided ? Verdict::kValid : Verdict::kUndecided};
  }

  // The same bounded number, with `low` within half an ulp of `high`.
  WARPFOLD_INLINE Bounded Tight() const {
    const Split sum = TwoSum(high, low);
    return {sum.rounded, sum.error, radius};
  }

  // The greatest magnitude of any point.
  WARPFOLD_INLINE double Bound() const { return std::fabs(high) + std::fabs(low) + radius; }

  // Whether a tight bounded number is so far above zero that `high` is right to many digits.
  WARPFOLD_INLINE bool ClearlyPositive() const { return high > 0 && radius <= high * 0x1p-20; }

  WARPFOLD_INLINE void AddDigit(int32_t digit, int exponent) {
    if (digit == 0) return;
    if (exponent < -1022) {
      radius += kExactProductFloor;
    } else if (exponent > 960) {
      radius = INFINITY;
    } else {
      Add(digit * PowerOfTwo(exponent));
    }
  }

  // The radius of a quotient or root, from the residual of its equation and that equation's slope.
  WARPFOLD_INLINE static double RadiusFrom(Bounded residual, double slope) {
    return residual.IsZero() ? 0 : 2 * residual.Tight().Bound() / slope + kTiny;
  }

  // Two steps of long division.
  WARPFOLD_NOINLINE Bounded Divide(Bounded divisor) const {
    divisor = divisor.Tight();
    if (!divisor.ClearlyPositive()) return {0, 0, INFINITY};
    const double first = (high + low) / divisor.high;
    const Bounded rest = *this - divisor * Bounded{first};
    const double second = (rest.high + rest.low) / divisor.high;
    return {first, second, RadiusFrom(rest - divisor * Bounded{second}, divisor.high)};
  }

  // One Newton step from the root in doubles.
  WARPFOLD_NOINLINE Bounded Root() const {
    if (IsZero()) return {};
    if (!Tight().ClearlyPositive()) return {0, 0, INFINITY};
    const double first = sqrt(high + low);
    Bounded rest = *this - Bounded{first} * Bounded{first};
    const double second = (rest.high + rest.low) / (2 * first);
    rest.AddProduct(-2 * first, second);
    rest.AddProduct(-second, second);
    return {first, second, RadiusFrom(rest, first)};
  }
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_EXACT_BOUNDED_ERROR_H_
