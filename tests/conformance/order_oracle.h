// The contract of the order statistics, from a plain sort, and the bounds of prod and logsumexp.

#ifndef WARPFOLD_TESTS_CONFORMANCE_ORDER_ORACLE_H_
#define WARPFOLD_TESTS_CONFORMANCE_ORDER_ORACLE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/core/plan.h"
#include "kernels/core/state.h"
#include "tests/conformance/number.h"

namespace warpfold::test {

// What one value of a result must be.
struct Expected {
  // NOLINTNEXTLINE(google-explicit-constructor)
  Expected(core::Result value, std::optional<core::Range> within = {})
      : result(value), bounds(within) {}

  core::Result result;
  // Set where the contract allows an error. -0.0 lies below +0.0.
  std::optional<core::Range> bounds;
};

// An element that takes part.
struct Entry {
  LongDouble value;
  int64_t position = 0;
  int64_t weight = 1;  // How often it occurs. It must be 1 among the top k.
};

// prod and logsumexp.
bool IsInexact(core::Op op);
// Those two and the order statistics: whatever Oracle does not answer.
bool NeedsOrderOracle(core::Op op);

// The shape of an operation's values, given that of the groups.
std::vector<int64_t> ValueShape(core::Op op, std::vector<int64_t> groups,
                                const core::OrderOptions& order);

class OrderOracle {
 public:
  // The entries of a group are in order of position.
  OrderOracle(core::DType dtype, core::OrderOptions order, std::vector<std::vector<Entry>> groups);

  // All the values of an operation, in C order. An inexact one's results are the nearest doubles.
  std::vector<Expected> Solve(core::Op op) const;

 private:
  std::vector<double> Edges() const;

  core::DType dtype_;
  core::OrderOptions order_;
  std::vector<std::vector<Entry>> groups_;  // Each as topk ranks it.
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_CONFORMANCE_ORDER_ORACLE_H_
