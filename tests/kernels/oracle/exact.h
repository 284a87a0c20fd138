// Exact sums, and the correct rounding of rationals and their roots.

#ifndef WARPFOLD_TESTS_KERNELS_ORACLE_EXACT_H_
#define WARPFOLD_TESTS_KERNELS_ORACLE_EXACT_H_

#include <gmpxx.h>

#include <cstdint>
#include <unordered_map>

#include "tests/kernels/oracle/number.h"

namespace warpfold::test {

// To the nearest value of a float type, ties to even. Zero gives +0.0; a value that underflows
// keeps its sign.
double Round(const mpq_class& value, DType to = DType::kF64);
double RoundRoot(const mpq_class& square, DType to = DType::kF64);

// The same for an element, which may also be a zero of either sign, an infinity or NaN.
double RoundElement(LongDouble x, DType to);

// For a finite element.
mpq_class Rational(LongDouble x);

// a - b, rounded once.
double RoundDifference(const Number& a, const Number& b);

// A sum of finite terms. The weights' magnitudes must add up to less than 2^62.
class ExactSum {
 public:
  void Add(const Number& x, int64_t weight);
  void AddProduct(const Number& x, const Number& y, int64_t weight);

  mpq_class Total() const;

 private:
  // One GMP addition for each exponent, not for each term, is what makes the oracle quick.
  std::unordered_map<int, __int128_t> by_exponent_;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_KERNELS_ORACLE_EXACT_H_
