#include "tests/kernels/oracle/exact.h"

#include <mpfr.h>

#include <algorithm>
#include <cmath>

#include "tests/kernels/oracle/real.h"

namespace warpfold::test {

namespace {

// By counting units in the last place.
double RoundNarrow(const mpq_class& value, const Format& format) {
  const mpq_class size = abs(value);
  const auto in_units = [&](int unit) {
    return unit < 0 ? mpq_class(size << -unit) : mpq_class(size >> unit);
  };
  const auto width = [](const mpz_class& x) {
    return static_cast<int>(mpz_sizeinbase(x.get_mpz_t(), 2));
  };
  int unit = std::max(width(size.get_num()) - width(size.get_den()) - 1 - format.precision(),
                      format.low());
  while (in_units(unit) >= int64_t{1} << format.precision()) ++unit;
  mpz_class units(in_units(unit));
  const int side = cmp(in_units(unit) - units, mpq_class(1, 2));
  if (side > 0 || (side == 0 && units % 2 == 1)) ++units;
  const double rounded = std::ldexp(units.get_d(), unit);
  return (value < 0 ? -1 : 1) * (rounded < std::ldexp(1, format.high()) ? rounded : HUGE_VAL);
}

}  // namespace

mpq_class Rational(LongDouble x) {
  const auto high = static_cast<double>(x);
  return mpq_class(high) + static_cast<double>(x - high);
}

double RoundElement(LongDouble x, DType to) {
  return to != DType::kF64 && std::isfinite(x) && x != 0 ? Round(Rational(x), to)
                                                         : static_cast<double>(x);
}

double Round(const mpq_class& value, DType to) {
  if (to != DType::kF64) return RoundNarrow(value, Format(to));
  // Rounding down to 64 bits and then setting a 65th if any were lost keeps the value on its side
  // of every tie, so the one rounding that counts is the last, also for subnormals.
  Real real(0);
  if (mpfr_set_q(real.get(), value.get_mpq_t(), MPFR_RNDD) != 0) {
    mpfr_prec_round(real.get(), 65, MPFR_RNDN);
    mpfr_nextabove(real.get());
  }
  return mpfr_get_d(real.get(), MPFR_RNDN);
}

double RoundRoot(const mpq_class& square, DType to) {
  // Every double and every tie is a multiple of 2^-1075. So if the root lies strictly between two
  // such multiples, it rounds as their midpoint does.
  constexpr mp_bitcnt_t kScale = 1075;
  const mpq_class scaled = square << (2 * kScale);
  const mpz_class root = sqrt(mpz_class(scaled));
  const bool exact = mpq_class(root * root) == scaled;
  return Round(mpq_class(2 * root + (exact ? 0 : 1)) >> (kScale + 1), to);
}

double RoundDifference(const Number& a, const Number& b) {
  const bool doubles = std::max(a.mantissa, b.mantissa) >> 53 == 0;
  if (doubles || !a.finite() || !b.finite()) return a.rounded - b.rounded;
  // One side is a large integer, so the difference is not subnormal and 53 bits are final.
  Real difference(0, 53);
  mpfr_sub(difference.get(), Real(a.exact()).get(), Real(b.exact()).get(), MPFR_RNDN);
  return mpfr_get_d(difference.get(), MPFR_RNDN);
}

void ExactSum::Add(const Number& x, int64_t weight) {
  by_exponent_[x.exponent] += __int128_t{x.mantissa} * (x.negative ? -weight : weight);
}

void ExactSum::AddProduct(const Number& x, const Number& y, int64_t weight) {
  const __uint128_t product = __uint128_t{x.mantissa} * y.mantissa;
  const auto low = static_cast<uint64_t>(product);
  const auto high = static_cast<uint64_t>(product >> 64);
  const bool negative = x.negative != y.negative;
  const int exponent = x.exponent + y.exponent;
  Add({.negative = negative, .mantissa = low, .exponent = exponent}, weight);
  if (high != 0) Add({.negative = negative, .mantissa = high, .exponent = exponent + 64}, weight);
}

mpq_class ExactSum::Total() const {
  int least = 0;
  for (const auto& [exponent, sum] : by_exponent_) least = std::min(least, exponent);
  mpz_class total;
  mpz_class term;
  for (const auto& [exponent, sum] : by_exponent_) {
    term = static_cast<int64_t>(sum >> 64);
    term <<= 64;
    term += static_cast<uint64_t>(sum);
    term <<= exponent - least;
    total += term;
  }
  return mpq_class(total) >> -least;
}

}  // namespace warpfold::test
