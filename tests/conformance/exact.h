// Exact sums, and the correct rounding of rationals and their roots.

#ifndef WARPFOLD_TESTS_CONFORMANCE_EXACT_H_
#define WARPFOLD_TESTS_CONFORMANCE_EXACT_H_

#include <gmpxx.h>

#include <cstdint>
#include <unordered_map>

#include "tests/conformance/number.h"

namespace warpfold::test {

// To nearest, ties to even. Zero gives +0.0; a value that underflows keeps its sign.
double Round(const mpq_class& value);
double RoundRoot(const mpq_class& square);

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

#endif  // WARPFOLD_TESTS_CONFORMANCE_EXACT_H_
