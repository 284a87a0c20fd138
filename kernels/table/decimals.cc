#include "kernels/table/decimals.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/exact/big_float.h"
#include "kernels/exact/elementary.h"
#include "kernels/reducers/totals.h"

namespace warpfold::table {
namespace {

using core::BigFloat;
using core::Digits;
using core::Outcome;
using core::Parts;
using core::Reducer;

// Several times what a finalizer needs, since powers of ten add steps to it.
constexpr int kArenaDigits = 4 * core::Arena::kDigits;

BigFloat FromInteger(Digits& arena, int64_t x, int exponent = 0) {
  const auto bits = static_cast<uint64_t>(x);
  return {arena, Parts{x < 0, x < 0 ? 0 - bits : bits, exponent}};
}

BigFloat TimesTenTo(Digits& arena, BigFloat x, int exponent) {
  while (exponent > 0) {
    int64_t factor = 1;
    for (int i = 0; i < 18 && exponent > 0; ++i, --exponent) factor *= 10;
    x = x * FromInteger(arena, factor);
  }
  return x;
}

// value / 10^tens, with all that a Finalizer asks of a number.
struct Scaled {
  BigFloat value;
  int tens;
  Digits* arena;

  BigFloat Times(int exponent) const { return TimesTenTo(*arena, value, exponent); }

  bool IsZero() const { return value.IsZero(); }
  Scaled operator*(const Scaled& other) const {
    return {value * other.value, tens + other.tens, arena};
  }
  Scaled operator-(const Scaled& other) const {
    const int common = std::max(tens, other.tens);
    return {Times(common - tens) - other.Times(common - other.tens), common, arena};
  }

  Outcome Round(DType to = DType::kF64) const {
    return Over({FromInteger(*arena, 1), 0, arena}, to);
  }
  Outcome Over(const Scaled& divisor, DType to) const {
    return Times(divisor.tens).Over(divisor.Times(tens), to);
  }
  Outcome RootOver(const Scaled& divisor, DType to) const {
    return Times(divisor.tens).RootOver(divisor.Times(tens), to);
  }
  Outcome OverRoot(const Scaled& square, DType to) const {
    return Times(square.tens).OverRoot(square.Times(square.tens + 2 * tens), to);
  }
  Outcome ToInteger(bool as_unsigned) const { return value.ToInteger(as_unsigned); }
};

struct ScaledTotals : core::StateView {
  using Number = Scaled;

  int a;
  int b;
  Digits& arena;

  Number Sum(Reducer r) const {
    const BigFloat sum(arena, state, layout.slot(r));
    return r == Reducer::kSumLogs ? LogOfProduct(sum) : Number{sum, TensOf(r), &arena};
  }
  Number Whole(core::Word n) const { return {{arena, Parts{false, n, 0}}, 0, &arena}; }

  // Each factor is its units over 10^a, whose logarithm is as precise as theirs.
  Number LogOfProduct(BigFloat logs) const {
    const core::Logarithm one = core::Log2({static_cast<double>(UnitsInOne(a)), 0});
    const BigFloat count = Whole(Count(Reducer::kCount)).value;
    for (const double part : {1.0 * one.whole, one.fraction.rounded, one.fraction.error}) {
      logs = logs - count * BigFloat(arena, core::Decompose(part));
    }
    return {logs, 0, &arena};
  }

  int TensOf(Reducer r) const {
    if (r == Reducer::kSumSquares || r == Reducer::kSumSquaredDiff) return 2 * a;
    if (r == Reducer::kSumSquaresB) return 2 * b;
    if (r == Reducer::kDot) return a + b;
    return r == Reducer::kSumB ? b : a;
  }
};

}  // namespace

DecimalWay WayFor(Op op, Scales scales) {
  const bool same_unit = scales.a.value_or(0) == scales.b.value_or(0);
  const bool whole = same_unit && scales.a.value_or(0) == 0;
  switch (op) {  // clang-format off
    case Op::kCount: case Op::kNanCount: case Op::kInfCount: case Op::kCountNonzero:
    case Op::kAny: case Op::kAll: case Op::kAnyZero:
    case Op::kMin: case Op::kMax: case Op::kArgmin: case Op::kArgmax:
    case Op::kTopk: case Op::kArgtopk: case Op::kCosine: case Op::kCorr:
      return DecimalWay::kAsIntegers;
    case Op::kSum: case Op::kMean: case Op::kVar: case Op::kStd: case Op::kSumsq: case Op::kL1:
    case Op::kL2: case Op::kAbsmax: case Op::kProd:
    case Op::kDot: case Op::kCov: case Op::kWeightedMean:
      return DecimalWay::kFromStates;
    case Op::kSse: case Op::kMse: case Op::kRmse: case Op::kMae:
      return same_unit ? DecimalWay::kFromStates : DecimalWay::kNone;
    case Op::kMedian: case Op::kQuantile:
      return DecimalWay::kFromRanks;
    case Op::kHistogram: case Op::kHistogramEdges: case Op::kHistogramBelow:
    case Op::kHistogramAbove:
      return whole ? DecimalWay::kAsIntegers : DecimalWay::kFromBinned;
    case Op::kMaxAbsDiff: case Op::kArgmaxAbsDiff: case Op::kMismatches:
      if (whole) return DecimalWay::kAsIntegers;
      if (!same_unit) return DecimalWay::kNone;
      return op == Op::kMismatches ? DecimalWay::kFromMismatches : DecimalWay::kFromDistances;
    case Op::kLogsumexp:  // Its error bound leaves no room for rounding the values first.
      return whole ? DecimalWay::kAsIntegers : DecimalWay::kNone;
  }  // clang-format on
  return DecimalWay::kNone;
}

uint64_t UnitsInOne(int scale) { return scale == 0 ? 1 : 10 * UnitsInOne(scale - 1); }

core::Split Divide(uint64_t dividend, uint64_t divisor) {
  const auto x = static_cast<double>(dividend);
  const auto y = static_cast<double>(divisor);
  if (dividend == 0) return {0, 0};
  if ((dividend | divisor) >> 53 == 0) return {x / y, std::fma(-(x / y), y, x)};
  // The quotient has at least 63 bits, so its last one can stand for the remainder.
  const int shift = 63 + std::countl_zero(dividend);
  const __uint128_t shifted = __uint128_t{dividend} << shift;
  const __uint128_t quotient = shifted / divisor | (shifted % divisor != 0 ? 1 : 0);
  const auto rounded = static_cast<double>(quotient);
  const auto rest = static_cast<__int128_t>(quotient - static_cast<__uint128_t>(rounded));
  return {std::ldexp(rounded, -shift), static_cast<double>(rest)};
}

core::Split Divide(int64_t dividend, uint64_t divisor) {
  const core::Split size = Divide(Distance(dividend, 0), divisor);
  return dividend < 0 ? core::Split{-size.rounded, -size.error} : size;
}

// Each limb is signed. The sum of 2^31 values of 64 bits fits, so what wraps around cancels.
std::array<uint64_t, 2> WideSum(const core::Layout& layout, const core::Word* state) {
  const core::Slot slot = layout.slot(Reducer::kSum);
  __uint128_t sum = 0;
  for (int i = slot.words - 1; i > 0; --i) {
    sum = (sum << core::kDigitBits) + static_cast<int64_t>(state[slot.offset + i]);
  }
  return {static_cast<uint64_t>(sum), static_cast<uint64_t>(sum >> 64)};
}

DecimalFinalizer::DecimalFinalizer(Scales scales) : scales_(scales), digits_(kArenaDigits) {}

Outcome DecimalFinalizer::Finalize(Op op, const core::Layout& layout, const core::Word* state) {
  Digits arena{digits_.data()};
  const ScaledTotals totals{
      {layout, {state, 1}}, scales_.a.value_or(0), scales_.b.value_or(0), arena};
  const core::Finalizer finalizer(layout, totals);
  if (op != Op::kAbsmax) return finalizer(op);
  const auto size = [&](Op end) { return Distance(static_cast<int64_t>(finalizer(end).bits), 0); };
  const uint64_t units = std::max(size(Op::kMin), size(Op::kMax));
  return Outcome::Float(Divide(units, UnitsInOne(totals.a)).rounded);
}

uint64_t DecimalFinalizer::Interpolate(int64_t x, int64_t y, double fraction) {
  Digits arena{digits_.data()};
  const BigFloat from = FromInteger(arena, x);
  const BigFloat point =
      from - BigFloat(arena, core::Decompose(fraction)) * (from - FromInteger(arena, y));
  return Scaled{point, scales_.a.value_or(0), &arena}.Round().bits;
}

int CompareDecimal(__int128_t digits, int exponent, double x) {
  std::array<uint32_t, kArenaDigits> room;
  Digits arena{room.data()};
  const BigFloat whole = FromInteger(arena, static_cast<int64_t>(digits >> 64), 64) -
                         BigFloat(arena, Parts{true, static_cast<uint64_t>(digits), 0});
  const BigFloat difference = TimesTenTo(arena, whole, exponent) -
                              TimesTenTo(arena, {arena, core::Decompose(x)}, -exponent);
  if (difference.IsZero()) return 0;
  return difference.Round().bits >= core::kSignBit ? -1 : 1;
}

}  // namespace warpfold::table
