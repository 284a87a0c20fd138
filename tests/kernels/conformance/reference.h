// The bits that prod and logsumexp must have everywhere. The contract fixes only their bounds, so
// these come from the product itself, in a run as unlike any other as can be: on one CPU thread,
// with the elements that take part in each group shuffled into a segment.

#ifndef WARPFOLD_TESTS_KERNELS_CONFORMANCE_REFERENCE_H_
#define WARPFOLD_TESTS_KERNELS_CONFORMANCE_REFERENCE_H_

#include <bit>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "tests/kernels/oracle/arrangement.h"
#include "tests/kernels/oracle/exact.h"
#include "tests/kernels/oracle/order_oracle.h"

namespace warpfold::test {

class Reference {
 public:
  // It ignores the exact operations.
  Reference(const Arrangement& input, const Sample& sample, const std::set<Op>& ops, NanPolicy nan,
            Random& random);

  // Where the oracle gave bounds, they stay, and the result becomes this run's.
  Expected Pin(Expected expected, int64_t group) const {
    if (!expected.bounds) return expected;
    const core::Result& result = expected.result;
    const auto wide = std::bit_cast<double>(bits_.at(result.op).at(group));
    expected.result = FloatResult(result.op, RoundElement(wide, result.dtype), result.dtype);
    return expected;
  }

 private:
  std::map<Op, std::vector<uint64_t>> bits_;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_KERNELS_CONFORMANCE_REFERENCE_H_
