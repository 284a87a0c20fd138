// The finalizers: from the reducers' totals to each operation's result.

#ifndef WARPFOLD_KERNELS_CORE_FINALIZE_H_
#define WARPFOLD_KERNELS_CORE_FINALIZE_H_

#include <cmath>
#include <cstdint>

#include "kernels/core/elementary.h"
#include "kernels/core/layout.h"
#include "kernels/core/long_sum.h"
#include "kernels/core/operations.h"
#include "kernels/core/outcome.h"
#include "kernels/core/portable.h"
#include "kernels/core/reducers.h"
#include "kernels/core/value.h"

namespace warpfold::core {

// An empty extreme's position is -1.
WARPFOLD_INLINE Outcome PositionOf(Extreme best) {
  return {static_cast<uint64_t>(best.position()), best.empty() ? Verdict::kNull : Verdict::kValid};
}

// Undoes Value::order.
WARPFOLD_INLINE Outcome ElementOf(Extreme best, DType dtype) {
  if (best.empty()) return Outcome::Null(IsFloat(dtype) ? kNanBits : 0);
  if (IsFloat(dtype)) return Outcome::Float(FromOrder(best.key));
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
      case Op::kMin: return BestElement(R::kMin);
      case Op::kMax: return BestElement(R::kMax);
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

  WARPFOLD_INLINE Word n() const { return totals_.Count(R::kCount); }
  WARPFOLD_INLINE bool Finite(R sum) const { return totals_.Specials(sum) == 0; }

  // The value of a sum that is not finite, which dividing it or taking its root leaves as it is.
  WARPFOLD_INLINE Outcome Special(R sum) const {
    const uint32_t specials = totals_.Specials(sum);
    if (specials == kPlusInfinity) return {kInfinityBits};
    return {specials == kMinusInfinity ? kInfinityBits | kSignBit : kNanBits};
  }

  WARPFOLD_INLINE Outcome Total(R sum) const {
    return Finite(sum) ? totals_.Sum(sum).Round() : Special(sum);
  }

  WARPFOLD_INLINE Outcome SumOfElements() const {
    if (IsFloat(layout_.a) || layout_.options.as_float) return Total(R::kSum);
    return totals_.Sum(R::kSum).ToInteger(IsUnsigned(layout_.a));
  }

  WARPFOLD_INLINE Outcome Mean(R sum) const {
    if (n() == 0) return Outcome::Null();
    return Finite(sum) ? totals_.Sum(sum).Over(totals_.Whole(n())) : Special(sum);
  }

  WARPFOLD_INLINE Outcome Root(R sum, Word divisor) const {
    if (divisor == 0) return Outcome::Null();
    return Finite(sum) ? totals_.Sum(sum).RootOver(totals_.Whole(divisor)) : Special(sum);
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
    return root ? comoment.RootOver(divisor) : comoment.Over(divisor);
  }

  WARPFOLD_INLINE static Outcome Angle(const Number& ab, const Number& aa, const Number& bb) {
    return aa.IsZero() || bb.IsZero() ? Outcome::Null() : ab.OverRoot(aa * bb);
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
    return {ToBits(Exp2(static_cast<int>(whole), FromBits(fraction.bits))) | sign,
            fraction.verdict};
  }

  WARPFOLD_INLINE Outcome Position(R extreme) const { return PositionOf(totals_.Best(extreme)); }

  WARPFOLD_INLINE Outcome BestElement(R extreme) const {
    Extreme best = totals_.Best(extreme);
    if (extreme == R::kMin) best.key = ~best.key;
    return ElementOf(best, layout_.a);
  }

  WARPFOLD_INLINE double BestMagnitude(R extreme) const {
    const uint64_t bits = BestElement(extreme).bits;
    if (IsUnsigned(layout_.a)) return static_cast<double>(bits);
    return std::fabs(IsFloat(layout_.a) ? FromBits(bits)
                                        : static_cast<double>(static_cast<int64_t>(bits)));
  }

  // If one extreme is NaN, both are.
  WARPFOLD_INLINE Outcome Absmax() const {
    if (totals_.Best(R::kMax).empty()) return {0};
    return Outcome::Float(Greatest(BestMagnitude(R::kMin), BestMagnitude(R::kMax)));
  }

  WARPFOLD_INLINE Outcome MaxAbsDiff() const {
    const Extreme best = totals_.Best(R::kMaxAbsDiff);
    return Outcome::Float(best.empty() ? 0.0 : FromOrder(best.key));
  }

  const Layout& layout_;
  const Totals& totals_;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_FINALIZE_H_
