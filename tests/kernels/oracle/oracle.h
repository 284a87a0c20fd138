// The numeric contract (docs/numerics.md) in GMP's rationals, with one rounding by MPFR. Of
// kernels/ it uses only the names of things.

#ifndef WARPFOLD_TESTS_KERNELS_ORACLE_ORACLE_H_
#define WARPFOLD_TESTS_KERNELS_ORACLE_ORACLE_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "kernels/reducers/state.h"
#include "tests/kernels/oracle/number.h"

namespace warpfold::test {

// An empty value is null.
core::Result FloatResult(Op op, std::optional<double> value, DType type = DType::kF64);
core::Result IntegerResult(Op op, int64_t value);
// Typed as `max` types an element of `dtype`.
core::Result ElementResult(Op op, DType dtype, std::optional<LongDouble> value,
                           DType floats = DType::kF64);

// One element of a group, or one pair.
struct Element {
  Number a;
  std::optional<Number> b;
  int64_t position = 0;  // Of its first occurrence.
  int64_t weight = 1;    // How often it occurs: at least once, and under 2^60 times in all.
};

// The results of one group. Elements may come in any order, and between questions.
class Oracle {
 public:
  Oracle(DType a, const core::ReducerOptions& options);
  ~Oracle();

  void Add(const Element& element);

  const core::ReducerOptions& options() const { return options_; }

  // The position that the error must name, if the options refuse NaN and there is one.
  std::optional<int64_t> RefusedNan() const;

  // Empty if the result does not fit its type.
  std::optional<core::Result> Evaluate(Op op, bool as_float = false) const;

 private:
  class Tally;

  core::ReducerOptions options_;
  std::unique_ptr<Tally> tally_;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_KERNELS_ORACLE_ORACLE_H_
