// Quick arithmetic that knows how wrong it may be.
//
// A ball is a double-double and a bound on its distance from the true value. The bound adds up the
// bits that were really dropped, so it is zero while the arithmetic is exact, and ties stay
// decidable. A ball rounds only if all its points round alike; otherwise it says kUndecided, and
// BigFloat must do the work. An overflow makes a NaN or an infinity, which is undecided too.

#ifndef WARPFOLD_KERNELS_CORE_BALL_H_
#define WARPFOLD_KERNELS_CORE_BALL_H_

#include <cmath>
#include <cstdint>

#include "kernels/core/error_free.h"
#include "kernels/core/layout.h"
#include "kernels/core/long_sum.h"
#include "kernels/core/outcome.h"
#include "kernels/core/portable.h"
#include "kernels/core/strided.h"

namespace warpfold::core {

// The operators and roundings are those of BigFloat.
struct Ball {
  // More than an underflow can lose in any one step.
  static constexpr double kTiny = 0x1p-1000;

  double high = 0;
  double low = 0;
  // Rounded to nearest like everything else, so every use allows a factor of two.
  double radius = 0;

  WARPFOLD_INLINE static Ball Whole(uint64_t n) {
    return {static_cast<double>(n), 0, n >> 53 == 0 ? 0.0 : 0x1p11};
  }

  // The finite part of a long sum, whose carries may be pending.
  WARPFOLD_NOINLINE static Ball Of(ConstWords state, Slot slot) {
    Ball ball;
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
        ball.AddDigit(digit, slot.low + kDigitBits * (first + i));
      }
    }
    if (carry != 0) ball.radius = INFINITY;
    return ball;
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

  WARPFOLD_NOINLINE Ball operator*(Ball other) const {
    Ball product;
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

  WARPFOLD_INLINE Ball operator-(Ball other) const {
    Ball difference{high, low, radius + other.radius};
    difference.Add(-other.high);
    // After a cancellation, this frees the low word for what follows.
    difference = difference.Tight();
    difference.Add(-other.low);
    return difference;
  }

  WARPFOLD_INLINE Outcome Round() const {
    const Ball ball = Tight();
    // The second term outweighs the rounding of the sums that the first goes into.
    const double reach = radius == 0 ? 0 : 2 * radius + std::fabs(ball.low) * 0x1p-50;
    const bool decided = ball.high + (ball.low - reach) == ball.high + (ball.low + reach) &&
                         std::fabs(ball.high) < 0x1p1023;
    return {ToBits(ball.high + 0.0), decided ? Verdict::kValid : Verdict::kUndecided};
  }
  WARPFOLD_INLINE Outcome Over(Ball divisor) const { return Divide(divisor).Round(); }
  WARPFOLD_INLINE Outcome RootOver(Ball divisor) const { return Divide(divisor).Root().Round(); }
  WARPFOLD_INLINE Outcome OverRoot(Ball square) const { return Over(square.Root()); }

  WARPFOLD_INLINE Outcome ToInteger(bool as_unsigned) const {
    const Ball ball = Tight();
    if (!(radius == 0 && std::fabs(ball.high) < 0x1p63)) return {0, Verdict::kUndecided};
    const int64_t whole = static_cast<int64_t>(ball.high) + static_cast<int64_t>(ball.low);
    return Outcome::Integer(whole < 0, whole < 0 ? -whole : whole, as_unsigned);
  }

 private:
  // The same ball, with `low` within half an ulp of `high`.
  WARPFOLD_INLINE Ball Tight() const {
    const Split sum = TwoSum(high, low);
    return {sum.rounded, sum.error, radius};
  }

  // The greatest magnitude of any point.
  WARPFOLD_INLINE double Bound() const { return std::fabs(high) + std::fabs(low) + radius; }

  // Whether a tight ball is so far above zero that `high` is right to many digits.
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
  WARPFOLD_INLINE static double RadiusFrom(Ball residual, double slope) {
    return residual.IsZero() ? 0 : 2 * residual.Tight().Bound() / slope + kTiny;
  }

  // Two steps of long division.
  WARPFOLD_NOINLINE Ball Divide(Ball divisor) const {
    divisor = divisor.Tight();
    if (!divisor.ClearlyPositive()) return {0, 0, INFINITY};
    const double first = (high + low) / divisor.high;
    const Ball rest = *this - divisor * Ball{first};
    const double second = (rest.high + rest.low) / divisor.high;
    return {first, second, RadiusFrom(rest - divisor * Ball{second}, divisor.high)};
  }

  // One Newton step from the root in doubles.
  WARPFOLD_NOINLINE Ball Root() const {
    if (IsZero()) return {};
    if (!Tight().ClearlyPositive()) return {0, 0, INFINITY};
    const double first = sqrt(high + low);
    Ball rest = *this - Ball{first} * Ball{first};
    const double second = (rest.high + rest.low) / (2 * first);
    rest.AddProduct(-2 * first, second);
    rest.AddProduct(-second, second);
    return {first, second, RadiusFrom(rest, first)};
  }
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_BALL_H_
