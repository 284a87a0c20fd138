// The contract of the order statistics, from a plain sort, and the bounds of prod and logsumexp.

#ifndef WARPFOLD_TESTS_KERNELS_ORACLE_ORDER_ORACLE_H_
#define WARPFOLD_TESTS_KERNELS_ORACLE_ORDER_ORACLE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/reducers/plan.h"
#include "kernels/reducers/state.h"
#include "tests/kernels/oracle/number.h"

namespace warpfold::test {

// What one value of a result must be.
struct Expected {
  // NOLINTNEXTLINE(google-explicit-constructor)
  Expected(core::Result value, std::optional<Range> within = {}) : result(value), bounds(within) {}

  core::Result result;
  // Set where the contract allows an error. -0.0 lies below +0.0.
  std::optional<Range> bounds;
};

// An element that takes part.
struct Entry {
  LongDouble value;
  int64_t position = 0;
  int64_t weight = 1;  // How often it occurs. It must be 1 among the top k.
};

// prod and logsumexp.
bool IsInexact(Op op);
// Those two and the order statistics: whatever Oracle does not answer.
bool NeedsOrderOracle(Op op);

// The shape of an operation's values, given that of the groups.
std::vector<int64_t> ValueShape(Op op, std::vector<int64_t> groups,
                                const core::OrderOptions& order);

class OrderOracle {
 public:
  // The entries of a group are in order of position.
  OrderOracle(DType dtype, core::OrderOptions order, std::vector<std::vector<Entry>> groups,
              DType result_dtype = DType::kF64);

  // All the values of an operation, in C order. An inexact one's results are the nearest doubles.
  std::vector<Expected> Solve(Op op) const;

 private:
  std::vector<double> Edges(DType to) const;

  DType dtype_;
  DType to_;
  core::OrderOptions order_;
  std::vector<std::vector<Entry>> groups_;  // Each as topk ranks it.
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_KERNELS_ORACLE_ORDER_ORACLE_H_
