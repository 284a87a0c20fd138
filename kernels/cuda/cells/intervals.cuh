// Numbers that are known to lie between two bounds. Every step rounds the lower bound down and the
// upper one up, so the bounds always hold, and they stay equal while the steps are exact.
//
// Both kinds have the same members. A divisor is a whole number from 1 to 2^53.

#ifndef WARPFOLD_KERNELS_CUDA_CELLS_INTERVALS_CUH_
#define WARPFOLD_KERNELS_CUDA_CELLS_INTERVALS_CUH_

#include <cmath>

#include "kernels/exact/error_free.h"

namespace warpfold::cuda {

struct Reciprocal {
  __device__ __forceinline__ static Reciprocal Of(double n) { return {n, __drcp_ru(n)}; }

  double n;
  double above;  // At least 1 / n.
};

// For terms that floats hold, and for results narrower than a double.
struct Interval {
  double down = 0;
  double up = 0;

  __device__ __forceinline__ static Interval Unknown() {
    return {-double{INFINITY}, double{INFINITY}};
  }

  // Of x y + z.
  __device__ __forceinline__ static Interval Fma(double x, double y, Interval z) {
    return {__fma_rd(x, y, z.down), __fma_ru(x, y, z.up)};
  }

  __device__ __forceinline__ Interval operator+(Interval other) const {
    return {__dadd_rd(down, other.down), __dadd_ru(up, other.up)};
  }
  __device__ __forceinline__ Interval operator-() const { return {-up, -down}; }
  __device__ __forceinline__ Interval Times(double x) const {
    return {__dmul_rd(x < 0 ? up : down, x), __dmul_ru(x < 0 ? down : up, x)};
  }
  __device__ __forceinline__ double Largest() const { return fmax(fabs(down), fabs(up)); }

  __device__ __forceinline__ void Add(double x) { *this = *this + Interval{x, x}; }
  template <class Float>
  __device__ __forceinline__ void AddSquare(Float x) {
    *this = Fma(x, x, *this);
  }
  __device__ __forceinline__ void Merge(Interval other) { *this = *this + other; }

  // Whether it is finite, and so far from overflowing that the steps below cannot.
  __device__ __forceinline__ bool tame() const { return fabs(up) < 0x1p900; }
  // The sum as IEEE 754 has it, if a term was not finite.
  __device__ __forceinline__ double special() const { return up; }

  // A quotient that a double holds comes out exact, so that ties stay decidable. A zero is +0.
  __device__ __forceinline__ Interval Over(Reciprocal by) const {
    const double rough = down * by.above;
    const double near = fma(fma(-rough, by.n, down), by.above, rough);
    const Interval rest = Fma(-near, by.n, *this);
    return {__fma_rd(fmin(rest.down, 0.0), by.above, near),
            __fma_ru(fmax(rest.up, 0.0), by.above, near) + 0.0};
  }

  // Of a number that is not negative.
  __device__ __forceinline__ Interval Root() const {
    return {__dsqrt_rd(fmax(down, 0.0)), __dsqrt_ru(up)};
  }

  // n times this sum of squares, less the square of the sum.
  __device__ __forceinline__ Interval Comoment(double n, Interval sum) const {
    const double most = sum.Largest();
    const double least = fmax(fmax(sum.down, -sum.up), 0.0);
    return {__fma_rd(-most, most, __dmul_rd(n, down)), __fma_ru(-least, least, __dmul_ru(n, up))};
  }

  // Bounds that round to the result's type as the true bounds do, or enclose what those round to.
  __device__ __forceinline__ Interval Bounds(bool /*to_double*/) const { return *this; }
};

// A double, and an interval around its rounding errors.
struct PreciseInterval {
  double high = 0;
  Interval rest;

  __device__ __forceinline__ void Add(double x) {
    const core::Split sum = core::TwoSum(high, x);
    high = sum.rounded;
    rest.Add(sum.error);
  }
  __device__ __forceinline__ void AddSquare(float x) { Add(double{x} * x); }
  __device__ __forceinline__ void AddSquare(double x) { Merge(Product(x, x)); }
  __device__ __forceinline__ void Merge(PreciseInterval other) {
    Add(other.high);
    rest.Merge(other.rest);
  }

  __device__ __forceinline__ bool tame() const {
    return fabs(high) + fabs(rest.down) + fabs(rest.up) < 0x1p900;
  }
  __device__ __forceinline__ double special() const { return high; }

  __device__ __forceinline__ PreciseInterval Over(Reciprocal by) const {
    const PreciseInterval x = Tight();
    const double near = x.high * by.above;
    return {near, (Interval::Fma(-near, by.n, {x.high, x.high}) + x.rest).Over(by)};
  }

  // The root of s^2 + r is s + r / 2s, but for a share of that last term which is below r / s^2.
  __device__ __forceinline__ PreciseInterval Root() const {
    const PreciseInterval x = Tight();
    if (x.high == 0 && x.rest.Largest() == 0) return {};
    if (!(x.high > 0x1p-900 && x.rest.Largest() < x.high * 0x1p-32))
      return {0, Interval::Unknown()};
    const double near = sqrt(x.high);
    const Interval step = (Interval::Fma(-near, near, {x.high, x.high}) + x.rest).Times(0.5 / near);
    const double margin = __dmul_ru(step.Largest(), 0x1p-30);
    return {near, step + Interval{-margin, margin}};
  }

  __device__ __forceinline__ PreciseInterval Comoment(double n, PreciseInterval sum) const {
    sum = sum.Tight();
    PreciseInterval square = Product(sum.high, sum.high);
    square.rest.Merge(sum.rest.Times(2 * sum.high));
    square.rest.up = __fma_ru(sum.rest.Largest(), sum.rest.Largest(), square.rest.up);
    PreciseInterval difference = Product(n, high);
    difference.rest.Merge(rest.Times(n));
    difference.Merge({-square.high, -square.rest});
    return difference;
  }

  __device__ __forceinline__ Interval Bounds(bool to_double) const {
    return to_double ? Interval{high + rest.down, high + rest.up} : Interval{high, high} + rest;
  }

 private:
  // Its error is exact too, unless it underflows.
  __device__ __forceinline__ static PreciseInterval Product(double x, double y) {
    const double product = x * y;
    return {product, Interval::Fma(x, y, {-product, -product})};
  }

  // The same bounds, with the lower one's rest within half an ulp.
  __device__ __forceinline__ PreciseInterval Tight() const {
    const core::Split low = core::TwoSum(high, rest.down);
    return {low.rounded, {low.error, __dadd_ru(low.error, __dsub_ru(rest.up, rest.down))}};
  }
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_CELLS_INTERVALS_CUH_
