// The oracles' results for every group of an input.

#ifndef WARPFOLD_TESTS_KERNELS_ORACLE_GROUP_ORACLE_H_
#define WARPFOLD_TESTS_KERNELS_ORACLE_GROUP_ORACLE_H_

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "tests/kernels/oracle/arrangement.h"
#include "tests/kernels/oracle/order_oracle.h"

namespace warpfold::test {

// For Oracle's operations, groups with the same values share one evaluation, so millions are cheap
// if few of them differ.
class GroupOracle {
 public:
  GroupOracle(const Arrangement& arrangement, const Sample& sample, const std::set<Op>& ops,
              const core::ReducerOptions& options, const core::OrderOptions& order = {});

  const Shape& result_shape() const { return membership_.result_shape(); }

  // The index that the error must name, if the options refuse NaN and a group has one.
  std::optional<int64_t> RefusedNan() const { return refused_nan_; }

  // Whether the operations include a sum that does not fit its type in some group.
  bool overflows() const { return overflows_; }

  // For one of the constructor's operations, and a value that exists. The index is in C order over
  // ValueShape().
  Expected Evaluate(Op op, int64_t index, bool as_float) const;

 private:
  // Positions here count a group's members.
  struct Answers {
    std::vector<std::optional<core::Result>> by_op;
    std::optional<core::Result> float_sum;
    std::optional<int64_t> refused_nan;
  };

  void Tally(const Sample& sample, const std::set<Op>& ops, const core::ReducerOptions& options);
  OrderOracle Rank(const Sample& sample, const core::ReducerOptions& options,
                   const core::OrderOptions& order) const;

  Membership membership_;
  std::vector<Answers> distinct_;
  std::vector<size_t> answers_of_;              // By group.
  std::vector<std::vector<Expected>> ordered_;  // OrderOracle's values, by operation.
  std::optional<int64_t> refused_nan_;
  bool overflows_ = false;
};

bool IsPosition(Op op);

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_KERNELS_ORACLE_GROUP_ORACLE_H_
