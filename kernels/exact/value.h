// The two forms in which reducers see an element: Real, where a kernel knows that one float or
// double holds it, and Value, which holds an element of any type.

#ifndef WARPFOLD_KERNELS_EXACT_VALUE_H_
#define WARPFOLD_KERNELS_EXACT_VALUE_H_

#include <cmath>
#include <cstdint>

#include "kernels/exact/error_free.h"
#include "kernels/exact/portable.h"

namespace warpfold::core {

// An integer that orders as the doubles do, with -0.0 below +0.0.
WARPFOLD_INLINE uint64_t OrderOf(double x) {
  const uint64_t bits = ToBits(x);
  return bits >= kSignBit ? ~bits : bits | kSignBit;
}

WARPFOLD_INLINE double FromOrder(uint64_t order) {
  return FromBits(order >= kSignBit ? order ^ kSignBit : ~order);
}

// With kKnownFinite, every test for NaN or infinity compiles to nothing.
template <class F, bool kKnownFinite = false>
struct Real {
  F x;

  WARPFOLD_INLINE bool IsNan() const { return !kKnownFinite && x != x; }
  WARPFOLD_INLINE bool IsFinite() const { return kKnownFinite || std::fabs(x) < F{INFINITY}; }
  WARPFOLD_INLINE uint64_t Order() const { return OrderOf(x); }
  WARPFOLD_INLINE Split Exact() const { return {x, 0}; }
  WARPFOLD_INLINE Real NegatedIf(bool negate) const { return {negate ? -x : x}; }

  // this - other, rounded once to a double.
  WARPFOLD_INLINE double Minus(Real other) const { return double{x} - double{other.x}; }

  // The same, rounded to odd wherever a narrower float could tell the difference.
  WARPFOLD_INLINE double MinusToOdd(Real other) const {
    const Split difference = TwoSum(x, -double{other.x});
    return std::fabs(difference.rounded) < 0x1p900 ? ToOdd(difference) : difference.rounded;
  }

  // These two hand a finite element, or an exact product of two, to an accumulator.
  template <class Sink>
  WARPFOLD_INLINE void AddTo(Sink& sink) const {
    sink.Add(x);
  }
  template <int kScale, class Sink>
  WARPFOLD_INLINE void AddProductTo(Real other, Sink& sink) const {
    sink.template AddProduct<kScale>(x, other.x);
  }
};

// The element is x + rest, exactly. `rest` is zero except for a 64-bit integer that no double
// holds, where it is an integer of at most 2^10. The methods are those of Real.
struct Value {
  double x;
  double rest;
  uint64_t order;  // OrderOf(x), except that i64 and u64 order by their own bits.

  WARPFOLD_INLINE bool IsNan() const { return x != x; }
  WARPFOLD_INLINE bool IsFinite() const { return std::fabs(x) < double{INFINITY}; }
  WARPFOLD_INLINE uint64_t Order() const { return order; }
  WARPFOLD_INLINE Split Exact() const { return {x, rest}; }

  // False if either is NaN.
  WARPFOLD_INLINE bool AtMost(Value other) const {
    return x < other.x || (x == other.x && rest <= other.rest);
  }

  // For sums only: the order is not negated.
  WARPFOLD_INLINE Value NegatedIf(bool negate) const {
    return {negate ? -x : x, negate ? -rest : rest, order};
  }

  WARPFOLD_INLINE double Minus(Value other) const {
    const double rounded = x - other.x;
    // Beside a huge or non-finite double, a rest is too small to count.
    if (rest == other.rest || !(std::fabs(rounded) < 0x1p900)) return rounded;
    return RoundedSum(x, -other.x, rest - other.rest);
  }

  WARPFOLD_INLINE double MinusToOdd(Value other) const {
    const double nearest = Minus(other);
    if (!(std::fabs(nearest) < 0x1p900)) return nearest;
    // The rests are small integers, so the two roundings are close, and their distance is exact.
    const Split heads = TwoSum(x, -other.x);
    return ToOdd({nearest, RoundedSum(heads.rounded - nearest, heads.error, rest - other.rest)});
  }

  template <class Sink>
  WARPFOLD_INLINE void AddTo(Sink& sink) const {
    const int parts = rest == 0 ? 1 : 2;
    WARPFOLD_NO_UNROLL
    for (int i = 0; i < parts; ++i) sink.Add(i == 0 ? x : rest);
  }
  template <int kScale, class Sink>
  WARPFOLD_INLINE void AddProductTo(Value other, Sink& sink) const {
    const int parts = rest == 0 && other.rest == 0 ? 1 : 4;
    WARPFOLD_NO_UNROLL
    for (int i = 0; i < parts; ++i) {
      sink.template AddProduct<kScale>(i < 2 ? x : rest, i % 2 == 0 ? other.x : other.rest);
    }
  }
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_EXACT_VALUE_H_
