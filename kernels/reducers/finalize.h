// The finalizers: from the reducers' totals to each operation's result.

#ifndef WARPFOLD_KERNELS_REDUCERS_FINALIZE_H_
#define WARPFOLD_KERNELS_REDUCERS_FINALIZE_H_

#include <cmath>
#include <cstdint>

#include "kernels/exact/element.h"
#include "kernels/exact/elementary.h"
#include "kernels/exact/long_sum.h"
#include "kernels/exact/outcome.h"
#include "kernels/exact/portable.h"
#include "kernels/exact/value.h"
#include "kernels/reducers/layout.h"
#include "kernels/reducers/reducers.h"
#include "warpfold/operations.h"

namespace warpfold::core {

// The reducers that Finalizer reads for an operation. None if no state serves it.
constexpr ReducerSet ReducersOf(Op op, const ReducerOptions& options) {
  using R = Reducer;
  switch (op) {
    case Op::kCount:
      return {R::kCount};
    case Op::kNanCount:
      return {R::kNans};
    case Op::kInfCount:
      return {R::kInfinities};
    case Op::kCountNonzero:
    case Op::kAny:
      return {R::kNonzeros};
    case Op::kAll:
    case Op::kAnyZero:
      return {R::kCount, R::kNonzeros};
    case Op::kSum:
      return {R::kSum};
    case Op::kMean:
      return {R::kCount, R::kSum};
    case Op::kVar:
    case Op::kStd:
      return {R::kCount, R::kSum, R::kSumSquares};
    case Op::kSumsq:
    case Op::kL2:
      return {R::kSumSquares};
    case Op::kL1:
      return {R::kSumAbs};
    case Op::kAbsmax:
      return {R::kMin, R::kMax};
    case Op::kMin:
    case Op::kArgmin:
      return {R::kMin};
    case Op::kMax:
    case Op::kArgmax:
      return {R::kMax};
    case Op::kProd:
      return {R::kNegatives, R::kSumLogs};
    case Op::kDot:
      return {R::kDot};
    case Op::kSse:
      return {R::kSumSquaredDiff};
    case Op::kMse:
    case Op::kRmse:
      return {R::kCount, R::kSumSquaredDiff};
    case Op::kMae:
      return {R::kCount, R::kSumAbsDiff};
    case Op::kArgmaxAbsDiff:
      return {R::kMaxAbsDiff};
    case Op::kCosine:
      return {R::kDot, R::kSumSquares, R::kSumSquaresB};
    case Op::kCov:
      return {R::kCount, R::kDot, R::kSum, R::kSumB};
    case Op::kCorr:
      return {R::kCount, R::kDot, R::kSum, R::kSumB, R::kSumSquares, R::kSumSquaresB};
    case Op::kMismatches:
      return {R::kMismatches};
    case Op::kWeightedMean:
      return {R::kDot, R::kSumB};
    case Op::kMaxAbsDiff:
      return {options.result_dtype == DType::kF64 ? R::kMaxAbsDiff : R::kMaxOddDiff};
    default:
      return {};
  }
}

// An empty extreme's position is -1.
WARPFOLD_INLINE Outcome PositionOf(Extreme best) {
  return {static_cast<uint64_t>(best.position()), best.empty() ? Verdict::kNull : Verdict::kValid};
}

// Undoes Value::order. A float is rounded to type `to`.
WARPFOLD_INLINE Outcome ElementOf(Extreme best, DType dtype, DType to) {
  if (best.empty()) return Outcome::Null(IsFloat(dtype) ? kNanBits : 0);
  if (IsFloat(dtype)) return Outcome::Float({FromOrder(best.key), 0}, to);
  if (dtype == DType::kU64) return {best.key};
  if (dtype == DType::kI64) return {best.key ^ kSignBit};
  return {static_cast<uint64_t>(static_cast<int64_t>(FromOrder(best.key)))};
}

// `Totals` has Count(r), Best(r) and Specials(r), and gives sums and counts as its Number, by
// Sum(r) and Whole(n). totals.h has the kinds.
template <class Totals>
class Finalizer {
 public:
  WARPFOLD_INLINE Finalizer(const Layout& layout, const Totals& totals)
      : layout_(layout), totals_(totals) {}

  // For an operation whose reducers the totals hold.
  WARPFOLD_INLINE Outcome operator()(Op op) const {
    switch (op) {  // clang-format off
      case Op::kCount: return {n()};
      case Op::kNanCount: return {totals_.Count(R::kNans)};
      case Op::kInfCount: return {totals_.Count(R::kInfinities)};
      case Op::kCountNonzero: return {totals_.Count(R::kNonzeros)};
      case Op::kAny: return Outcome::Bool(totals_.Count(R::kNonzeros) != 0);
      case Op::kAll: return Outcome::Bool(totals_.Count(R::kNonzeros) == n());
      case Op::kAnyZero: return Outcome::Bool(totals_.Count(R::kNonzeros) != n());
      case Op::kSum: return SumOfElements();
      case Op::kMean: return Mean(R::kSum);
      case Op::kVar: return Covariance(R::kSumSquares, R::kSum, false);
      case Op::kStd: return Covariance(R::kSumSquares, R::kSum, true);
      case Op::kSumsq: return Total(R::kSumSquares);
      case Op::kL1: return Total(R::kSumAbs);
      case Op::kL2: return Root(R::kSumSquares, 1);
      case Op::kAbsmax: return Absmax();
      case Op::kMin: return BestElement(R::kMin, to());
      case Op::kMax: return BestElement(R::kMax, to());
      case Op::kArgmin: return Position(R::kMin);
      case Op::kArgmax: return Position(R::kMax);
      case Op::kProd: return Product();
      case Op::kDot: return Total(R::kDot);
      case Op::kSse: return Total(R::kSumSquaredDiff);
      case Op::kMse: return Mean(R::kSumSquaredDiff);
      case Op::kRmse: return Root(R::kSumSquaredDiff, n());
      case Op::kMae: return Mean(R::kSumAbsDiff);
      case Op::kMaxAbsDiff: return MaxAbsDiff();
      case Op::kArgmaxAbsDiff: return Position(R::kMaxAbsDiff);
      case Op::kCosine: return Cosine();
      case Op::kCov: return Covariance(R::kDot, R::kSumB, false);
      case Op::kCorr: return Correlation();
      case Op::kMismatches: return {totals_.Count(R::kMismatches)};
      case Op::kWeightedMean: return WeightedMean();
      // No state serves these.
      case Op::kLogsumexp: case Op::kMedian: case Op::kQuantile: case Op::kTopk: case Op::kArgtopk:
      case Op::kHistogram: case Op::kHistogramEdges: case Op::kHistogramBelow:
      case Op::kHistogramAbove: break;
    }  // clang-format on
    return Outcome::Null();
  }

 private:
  using R = Reducer;
  using Number = typename Totals::Number;

  WARPFOLD_INLINE DType to() const { return layout_.options.result_dtype; }
  WARPFOLD_INLINE Word n() const { return totals_.Count(R::kCount); }
  WARPFOLD_INLINE bool Finite(R sum) const { return totals_.Specials(sum) == 0; }

  // The value of a sum that is not finite, which dividing it or taking its root leaves as it is.
  WARPFOLD_INLINE Outcome Special(R sum) const {
    const uint32_t specials = totals_.Specials(sum);
    if (specials == kPlusInfinity) return {kInfinityBits};
    return {specials == kMinusInfinity ? kInfinityBits | kSignBit : kNanBits};
  }

  WARPFOLD_INLINE Outcome Total(R sum) const {
    return Finite(sum) ? totals_.Sum(sum).Round(to()) : Special(sum);
  }

  WARPFOLD_INLINE Outcome SumOfElements() const {
    if (IsFloat(layout_.a) || layout_.options.as_float) return Total(R::kSum);
    return totals_.Sum(R::kSum).ToInteger(IsUnsigned(layout_.a));
  }

  WARPFOLD_INLINE Outcome Mean(R sum) const {
    if (n() == 0) return Outcome::Null();
    return Finite(sum) ? totals_.Sum(sum).Over(totals_.Whole(n()), to()) : Special(sum);
  }

  WARPFOLD_INLINE Outcome Root(R sum, Word divisor) const {
    if (divisor == 0) return Outcome::Null();
    return Finite(sum) ? totals_.Sum(sum).RootOver(totals_.Whole(divisor), to()) : Special(sum);
  }

  // n times the sum of the products of deviations from the means.
  WARPFOLD_INLINE Number Comoment(R products, R x, R y) const {
    return totals_.Whole(n()) * totals_.Sum(products) - totals_.Sum(x) * totals_.Sum(y);
  }

  // Of `a` with the array that `other` sums. A product is finite only if both factors are.
  WARPFOLD_INLINE Outcome Covariance(R products, R other, bool root) const {
    const auto ddof = static_cast<Word>(layout_.options.ddof);
    if (n() <= ddof) return Outcome::Null();
    if (!Finite(products)) return {kNanBits};
    const Number comoment = Comoment(products, R::kSum, other);
    const Number divisor = totals_.Whole(n()) * totals_.Whole(n() - ddof);
    return root ? comoment.RootOver(divisor, to()) : comoment.Over(divisor, to());
  }

  WARPFOLD_INLINE Outcome Angle(const Number& ab, const Number& aa, const Number& bb) const {
    return aa.IsZero() || bb.IsZero() ? Outcome::Null() : ab.OverRoot(aa * bb, to());
  }

  WARPFOLD_INLINE Outcome Cosine() const {
    if (!Finite(R::kDot)) return {kNanBits};
    return Angle(totals_.Sum(R::kDot), totals_.Sum(R::kSumSquares), totals_.Sum(R::kSumSquaresB));
  }

  WARPFOLD_INLINE Outcome Correlation() const {
    if (!Finite(R::kDot)) return {kNanBits};
    return Angle(Comoment(R::kDot, R::kSum, R::kSumB), Comoment(R::kSumSquares, R::kSum, R::kSum),
                 Comoment(R::kSumSquaresB, R::kSumB, R::kSumB));
  }

  // An infinite weight makes its product infinite or NaN too, and so the quotient NaN.
  WARPFOLD_INLINE Outcome WeightedMean() const {
    if (!Finite(R::kSumB) || totals_.Specials(R::kDot) == (kPlusInfinity | kMinusInfinity))
      return {kNanBits};
    const Number weights = totals_.Sum(R::kSumB);
    if (weights.IsZero()) return Outcome::Null();
    const Outcome rough = weights.Round();
    if (rough.verdict != Verdict::kValid) return rough;
    const uint64_t sign = rough.bits & kSignBit;
    if (!Finite(R::kDot)) return {Special(R::kDot).bits ^ sign};
    const auto flipped = [&](const Number& x) { return sign != 0 ? totals_.Whole(0) - x : x; };
    return flipped(totals_.Sum(R::kDot)).Over(flipped(weights), to());
  }

  // It depends only on correctly rounded values, so every kind of number gives the same bits. The
  // fraction is off by 2^-55 at most, too little to miss a product that a double holds.
  WARPFOLD_INLINE Outcome Product() const {
    const uint64_t sign = totals_.Count(R::kNegatives) % 2 == 0 ? 0 : kSignBit;
    const uint32_t specials = totals_.Specials(R::kSumLogs);
    if (specials == kMinusInfinity) return {0};
    if (specials != 0) return {specials == kPlusInfinity ? kInfinityBits | sign : kNanBits};
    const Number log = totals_.Sum(R::kSumLogs);
    const Outcome rough = log.Round();
    if (rough.verdict != Verdict::kValid) return rough;
    const double whole = rint(FromBits(rough.bits));
    if (std::fabs(whole) > 1100) return {(whole > 0 ? kInfinityBits : 0) | sign};
    const Number signed_whole =
        totals_.Whole(static_cast<Word>(whole + 1100)) - totals_.Whole(1100);
    const Outcome fraction = (log - signed_whole).Round();
    const double size = Exp2(static_cast<int>(whole), FromBits(fraction.bits));
    return {Outcome::Float({size, 0}, to()).bits | sign, fraction.verdict};
  }

  WARPFOLD_INLINE Outcome Position(R extreme) const { return PositionOf(totals_.Best(extreme)); }

  WARPFOLD_INLINE Outcome BestElement(R extreme, DType floats) const {
    Extreme best = totals_.Best(extreme);
    if (extreme == R::kMin) best.key = ~best.key;
    return ElementOf(best, layout_.a, floats);
  }

  WARPFOLD_INLINE Value BestMagnitude(R extreme) const {
    const uint64_t bits = BestElement(extreme, DType::kF64).bits;
    if (IsFloat(layout_.a)) return {std::fabs(FromBits(bits))};
    return Decode<Element<DType::kU64>>(IsUnsigned(layout_.a) || bits < kSignBit ? bits : 0 - bits);
  }

  // If one extreme is NaN, both are.
  WARPFOLD_INLINE Outcome Absmax() const {
    if (totals_.Best(R::kMax).empty()) return {0};
    const Value low = BestMagnitude(R::kMin);
    const Value high = BestMagnitude(R::kMax);
    return Outcome::Float((low.AtMost(high) ? high : low).Exact(), to());
  }

  WARPFOLD_INLINE Outcome MaxAbsDiff() const {
    const Extreme best = totals_.Best(to() == DType::kF64 ? R::kMaxAbsDiff : R::kMaxOddDiff);
    return Outcome::Float({best.empty() ? 0.0 : FromOrder(best.key), 0}, to());
  }

  const Layout& layout_;
  const Totals& totals_;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_REDUCERS_FINALIZE_H_
