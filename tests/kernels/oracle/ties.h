// Data whose exact result lies halfway between two doubles, or just beside that point.

#ifndef WARPFOLD_TESTS_KERNELS_ORACLE_TIES_H_
#define WARPFOLD_TESTS_KERNELS_ORACLE_TIES_H_

#include <cstdint>

#include "tests/kernels/oracle/generators.h"
#include "warpfold/operations.h"

namespace warpfold::test {

struct TieRecipe {
  // sum, mean, l1, sumsq, l2, var or std; or dot, cov, sse, mse, rmse or mae, with two arrays.
  Op op;
  DType dtype;   // bf16, f32 or f64: the others are too narrow.
  int64_t size;  // At least 200.
  int side;      // -1 just nearer zero than the tie, 0 on it, +1 just beyond it.
};

struct Tie {
  Sample sample;
  double expected;  // Known from the construction, without the oracle.
};

Tie GenerateTie(const TieRecipe& recipe, uint64_t seed);

// The same in two or three distinct values, for sum, mean, std and l2 of f32 or f64, and var of
// f64. The size is a power of two, from 4 on.
Tie GenerateShortTie(const TieRecipe& recipe, uint64_t seed);

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_KERNELS_ORACLE_TIES_H_
