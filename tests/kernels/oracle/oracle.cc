#include "tests/kernels/oracle/oracle.h"

#include <bit>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <limits>
#include <tuple>

#include "tests/kernels/oracle/exact.h"

namespace warpfold::test {
namespace {

using core::Result;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr uint64_t kNanBits = 0x7ff8000000000000;

Result Bool(Op op, bool value) { return {op, DType::kBool, value ? 1U : 0U, true}; }

DType IntegerType(const Format& format) { return format.is_unsigned() ? DType::kU64 : DType::kI64; }

// The first element that no other beats. NaN beats every number.
template <typename Beats>
class Extreme {
 public:
  void Add(const Number& x, int64_t position) {
    if (best_ && x.nan() != best_->nan()) {
      if (best_->nan()) return;
    } else if (best_) {
      const bool tied = x.nan() || Rank(x) == Rank(*best_);
      if (tied ? position > position_ : !Beats()(Rank(x), Rank(*best_))) return;
    }
    best_ = x;
    position_ = position;
  }

  const std::optional<Number>& best() const { return best_; }
  double Magnitude(DType to) const {
    return best_ ? std::abs(RoundElement(best_->exact(), to)) : 0;
  }
  Result Position(Op op) const {
    return {op, DType::kI64, static_cast<uint64_t>(position_), best_.has_value()};
  }

 private:
  // The sign orders the zeros, and the mantissa the integers that round alike.
  static std::tuple<double, bool, __int128_t> Rank(const Number& x) {
    return {x.rounded, !x.negative, __int128_t{x.mantissa} * (x.negative ? -1 : 1)};
  }

  std::optional<Number> best_;
  int64_t position_ = -1;
};

// A sum with IEEE 754's special values.
struct Sum {
  ExactSum finite;
  double special = 0;  // The sum of the terms that are not finite.

  bool is_finite() const { return special == 0; }

  void Add(const Number& x, int64_t weight) {
    if (x.finite()) return finite.Add(x, weight);
    special += weight < 0 ? -x.rounded : x.rounded;
  }
  void AddProduct(const Number& x, const Number& y, int64_t weight) {
    if (x.finite() && y.finite()) return finite.AddProduct(x, y, weight);
    special += x.rounded * y.rounded;
  }
  double Over(int64_t divisor, DType to) const {
    return is_finite() ? Round(finite.Total() / divisor, to) : special;
  }
};

// xy / √(xx yy), or null if a side is zero.
std::optional<double> Normalize(const mpq_class& xy, const mpq_class& xx, const mpq_class& yy,
                                DType to) {
  if (xx == 0 || yy == 0) return std::nullopt;
  const double magnitude = RoundRoot(xy * xy / (xx * yy), to);
  return xy < 0 ? -magnitude : magnitude;
}

}  // namespace

Result FloatResult(Op op, std::optional<double> value, DType type) {
  const bool number = value && !std::isnan(*value);
  return {op, type, number ? std::bit_cast<uint64_t>(*value) : kNanBits, value.has_value()};
}

Result IntegerResult(Op op, int64_t value) {
  return {op, DType::kI64, static_cast<uint64_t>(value), true};
}

Result ElementResult(Op op, DType dtype, std::optional<LongDouble> value, DType floats) {
  const Format format(dtype);
  if (format.is_float())
    return FloatResult(op, value ? std::optional(RoundElement(*value, floats)) : std::nullopt,
                       floats);
  const auto bits = static_cast<uint64_t>(static_cast<__int128_t>(value.value_or(0)));
  return {op, IntegerType(format), bits, value.has_value()};
}

class Oracle::Tally {
 public:
  Tally(DType dtype, const core::ReducerOptions& options)
      : dtype_(dtype), format_(dtype), options_(options) {}

  void Add(const Element& element) {
    const auto& [a, b, position, weight] = element;
    if (a.nan()) nans_ += weight;
    if (a.nan() || (b && b->nan())) {
      if (!first_nan_ || position < *first_nan_) first_nan_ = position;
      if (options_.nan == NanPolicy::kSkip) return;
    }
    n_ += weight;
    if (std::isinf(a.rounded)) infinities_ += weight;
    if (a.rounded != 0) nonzeros_ += weight;
    min_.Add(a, position);
    max_.Add(a, position);
    a_.Add(a, weight);
    abs_a_.Add(a, a.negative ? -weight : weight);
    aa_.AddProduct(a, a, weight);
    if (b) AddPair(a, *b, position, weight);
  }

  std::optional<int64_t> first_nan() const { return first_nan_; }

  std::optional<Result> Evaluate(Op op, bool as_float) const {
    switch (op) {
      case Op::kCount:
        return IntegerResult(op, n_);
      case Op::kNanCount:
        return IntegerResult(op, nans_);
      case Op::kInfCount:
        return IntegerResult(op, infinities_);
      case Op::kCountNonzero:
        return IntegerResult(op, nonzeros_);
      case Op::kAny:
        return Bool(op, nonzeros_ > 0);
      case Op::kAll:
        return Bool(op, nonzeros_ == n_);
      case Op::kAnyZero:
        return Bool(op, nonzeros_ < n_);
      case Op::kSum:
        return format_.is_float() || as_float ? Float(op, a_.Over(1, to())) : IntegerSum();
      case Op::kMean:
        return Float(op, Mean(a_));
      case Op::kVar:
        return Float(op, Covariance(a_, aa_, Round));
      case Op::kStd:
        return Float(op, Covariance(a_, aa_, RoundRoot));
      case Op::kSumsq:
        return Float(op, aa_.Over(1, to()));
      case Op::kL1:
        return Float(op, abs_a_.Over(1, to()));
      case Op::kL2:
        return Float(op, aa_.is_finite() ? RoundRoot(aa_.finite.Total(), to()) : aa_.special);
      case Op::kAbsmax:  // With a NaN, both sides are NaN.
        return Float(op, std::fmax(min_.Magnitude(to()), max_.Magnitude(to())));
      case Op::kMin:
        return Typed(op, min_.best());
      case Op::kMax:
        return Typed(op, max_.best());
      case Op::kArgmin:
        return min_.Position(op);
      case Op::kArgmax:
        return max_.Position(op);
      case Op::kDot:
        return Float(op, ab_.Over(1, to()));
      case Op::kSse:
        return Float(op, SquaredError(1, Round));
      case Op::kMse:
        return Float(op, SquaredError(n_, Round));
      case Op::kRmse:
        return Float(op, SquaredError(n_, RoundRoot));
      case Op::kMae:
        return Float(op, Mean(abs_d_));
      case Op::kMaxAbsDiff:
        return Float(op, max_rounded_d_.Magnitude(to()));
      case Op::kArgmaxAbsDiff:
        return max_d_.Position(op);
      case Op::kCosine:
        return Float(op, Cosine());
      case Op::kCov:
        return Float(op, Covariance(b_, ab_, Round));
      case Op::kCorr:
        return Float(op, Correlation());
      case Op::kMismatches:
        return IntegerResult(op, mismatches_);
      case Op::kWeightedMean:
        return Float(op, WeightedMean());
      default:  // OrderOracle has the rest.
        std::abort();
    }
  }

 private:
  using Rounding = double (*)(const mpq_class&, DType);

  DType to() const { return options_.result_dtype; }
  Result Float(Op op, std::optional<double> value) const { return FloatResult(op, value, to()); }

  void AddPair(const Number& a, const Number& b, int64_t position, int64_t weight) {
    b_.Add(b, weight);
    bb_.AddProduct(b, b, weight);
    ab_.AddProduct(a, b, weight);

    const double d = RoundDifference(a, b);
    max_d_.Add({.rounded = std::abs(d)}, position);
    const bool narrows = to() != DType::kF64 && a.finite() && b.finite();
    max_rounded_d_.Add(
        {.rounded = std::abs(narrows ? Round(Rational(a.exact()) - Rational(b.exact()), to()) : d)},
        position);
    bool match = false;
    if (a.finite() && b.finite()) {
      // Rounding keeps the sign of a difference, so |a - b| is ±(a - b) by the sign of d.
      abs_d_.Add(a, d < 0 ? -weight : weight);
      abs_d_.Add(b, d < 0 ? weight : -weight);
      match = std::abs(d) <= options_.atol + options_.rtol * std::abs(b.rounded);
    } else {
      abs_d_.special += std::abs(d);
      match = a.rounded == b.rounded || (options_.equal_nan && a.nan() && b.nan());
    }
    if (!match) mismatches_ += weight;
  }

  std::optional<Result> IntegerSum() const {
    const mpz_class total(a_.finite.Total());
    if (format_.is_unsigned() ? !total.fits_ulong_p() : !total.fits_slong_p()) return std::nullopt;
    const uint64_t bits = total < 0 ? static_cast<uint64_t>(total.get_si()) : total.get_ui();
    return Result{Op::kSum, IntegerType(format_), bits, true};
  }

  Result Typed(Op op, const std::optional<Number>& x) const {
    return ElementResult(op, dtype_, x ? std::optional(x->exact()) : std::nullopt, to());
  }

  std::optional<double> Mean(const Sum& sum) const {
    if (n_ == 0) return std::nullopt;
    return sum.Over(n_, to());
  }

  // Σ(x - mean x)(y - mean y), from Σx, Σy and Σxy.
  mpq_class Centered(const Sum& x, const Sum& y, const Sum& xy) const {
    return xy.finite.Total() - x.finite.Total() * y.finite.Total() / n_;
  }

  // Of a with y, from Σy and Σay.
  std::optional<double> Covariance(const Sum& y, const Sum& ay, Rounding round) const {
    if (n_ == 0 || n_ <= options_.ddof) return std::nullopt;
    if (!a_.is_finite() || !y.is_finite()) return kNan;
    return round(Centered(a_, y, ay) / (n_ - options_.ddof), to());
  }

  std::optional<double> SquaredError(int64_t divisor, Rounding round) const {
    if (divisor == 0) return std::nullopt;
    if (!abs_d_.is_finite()) return abs_d_.special;
    return round((aa_.finite.Total() - 2 * ab_.finite.Total() + bb_.finite.Total()) / divisor,
                 to());
  }

  std::optional<double> WeightedMean() const {
    if (!b_.is_finite() || std::isnan(ab_.special)) return kNan;
    const mpq_class weights = b_.finite.Total();
    if (weights == 0) return std::nullopt;
    return ab_.is_finite() ? Round(ab_.finite.Total() / weights, to()) : ab_.special * sgn(weights);
  }

  std::optional<double> Cosine() const {
    if (!a_.is_finite() || !b_.is_finite()) return kNan;
    return Normalize(ab_.finite.Total(), aa_.finite.Total(), bb_.finite.Total(), to());
  }

  std::optional<double> Correlation() const {
    if (n_ == 0) return std::nullopt;
    if (!a_.is_finite() || !b_.is_finite()) return kNan;
    return Normalize(Centered(a_, b_, ab_), Centered(a_, a_, aa_), Centered(b_, b_, bb_), to());
  }

  DType dtype_;
  Format format_;
  core::ReducerOptions options_;
  int64_t n_ = 0;
  int64_t nans_ = 0;
  int64_t infinities_ = 0;
  int64_t nonzeros_ = 0;
  int64_t mismatches_ = 0;
  std::optional<int64_t> first_nan_;
  Extreme<std::less<>> min_;
  Extreme<std::greater<>> max_, max_d_, max_rounded_d_;
  Sum a_, abs_a_, aa_, b_, bb_, ab_, abs_d_;
};

Oracle::Oracle(DType a, const core::ReducerOptions& options)
    : options_(options), tally_(std::make_unique<Tally>(a, options)) {}

Oracle::~Oracle() = default;

void Oracle::Add(const Element& element) { tally_->Add(element); }

std::optional<int64_t> Oracle::RefusedNan() const {
  return options_.nan == NanPolicy::kError ? tally_->first_nan() : std::nullopt;
}

std::optional<Result> Oracle::Evaluate(Op op, bool as_float) const {
  return tally_->Evaluate(op, as_float || options_.as_float);
}

}  // namespace warpfold::test
