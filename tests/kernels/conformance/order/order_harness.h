// The fixture of the order statistics, prod and logsumexp.
//
// `--gtest_filter='Order*/cuda:-*Huge*:*Large*'` leaves a few seconds of work that still reaches
// each of their kernels.

#ifndef WARPFOLD_TESTS_KERNELS_CONFORMANCE_ORDER_ORDER_HARNESS_H_
#define WARPFOLD_TESTS_KERNELS_CONFORMANCE_ORDER_ORDER_HARNESS_H_

#include <cmath>
#include <cstdint>
#include <string_view>
#include <vector>

#include "tests/kernels/conformance/group_harness.h"

namespace warpfold::test {

class OrderTest : public GroupTest {
 protected:
  Sample Values(std::string_view generator, DType dtype, int64_t size) {
    return Draw({.generator = generator, .a = dtype, .size = size});
  }

  // In no order. Some are the ends or the middle, so they repeat.
  std::vector<double> AnyQ(int64_t count) {
    std::vector<double> q(count);
    for (double& each : q) {
      const int bits = Between(random(), 0, 3) == 0 ? 2 : 53;
      each = std::ldexp(static_cast<double>(Between(random(), 0, int64_t{1} << bits)), -bits);
    }
    return q;
  }

  core::OrderOptions AnyOrder() {
    core::OrderOptions order{.q = AnyQ(Between(random(), 1, 5)),
                             .k = Between(random(), 1, 12),
                             .bins = Between(random(), 1, 12)};
    if (Between(random(), 0, 1) == 0) order.range = {-1.5, 100.1};
    return order;
  }

  // Through the mixed feeds.
  void CheckOrder(const Arrangement& input, const Sample& sample, const OpSet& ops,
                  const core::OrderOptions& order = {}, NanPolicy nan = NanPolicy::kPropagate) {
    Check(input, sample, {ops}, {.nan = nan}, MixedFeeds(input), order);
  }

  // Back ends treat a whole array and groups in different ways, so this checks the sample as each:
  // the second time as a segment between two empty ones.
  void CheckBothWays(const Sample& sample, const OpSet& ops, const core::OrderOptions& order = {},
                     NanPolicy nan = NanPolicy::kPropagate) {
    for (const Arrangement& input : {Ungrouped(sample.size()), Segmented({0, sample.size(), 0})}) {
      Check(input, sample, {ops}, {.nan = nan}, {AnyOf(MixedFeeds(input))}, order);
    }
  }
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_KERNELS_CONFORMANCE_ORDER_ORDER_HARNESS_H_
