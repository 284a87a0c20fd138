#include "tests/conformance/exact.h"

#include <mpfr.h>

#include <algorithm>

#include "tests/conformance/real.h"

namespace warpfold::test {

double Round(const mpq_class& value) {
  // Rounding down to 64 bits and then setting a 65th if any were lost keeps the value on its side
  // of every tie, so the one rounding that counts is the last, also for subnormals.
  Real real(0);
  if (mpfr_set_q(real.get(), value.get_mpq_t(), MPFR_RNDD) != 0) {
    mpfr_prec_round(real.get(), 65, MPFR_RNDN);
    mpfr_nextabove(real.get());
  }
  return mpfr_get_d(real.get(), MPFR_RNDN);
}

double RoundRoot(const mpq_class& square) {
  // Every double and every tie is a multiple of 2^-1075. So if the root lies strictly between two
  // such multiples, it rounds as their midpoint does.
  constexpr mp_bitcnt_t kScale = 1075;
  const mpq_class scaled = square << (2 * kScale);
  const mpz_class root = sqrt(mpz_class(scaled));
  const bool exact = mpq_class(root * root) == scaled;
  return Round(mpq_class(2 * root + (exact ? 0 : 1)) >> (kScale + 1));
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
