// Histograms: their edges, the values on and beside those, and the default range.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <string_view>
#include <vector>

#include "tests/kernels/conformance/order/order_harness.h"

namespace warpfold::test {
namespace {

constexpr double kMax = std::numeric_limits<double>::max();
constexpr double kLeast = std::numeric_limits<double>::denorm_min();

OpSet Histogram() {
  return {Op::kHistogram, Op::kHistogramEdges, Op::kHistogramBelow, Op::kHistogramAbove};
}

// The last ones are narrower than their bins, so that edges repeat, or too wide for hi - lo to be a
// double.
constexpr auto kRanges = std::to_array<Range>({{0, 1},
                                               {-0.0, 49},
                                               {-3.3, 7.1},
                                               {-128, 127},
                                               {-1e-40, 3e-39},
                                               {1e6, 1e6 + 1},
                                               {1e6 + 0.03, 1e6 + 40},
                                               {-3e38, 3e38},
                                               {-1e39, 1},
                                               {0x1p53, 0x1p53 + 64},
                                               {-0x1p63, 0x1p64},
                                               {-1e300, 1e-300},
                                               {1, 1 + 0x1p-51},
                                               {-kLeast, kLeast},
                                               {0, 40 * kLeast},
                                               {-kMax, kMax},
                                               {0x1.fffffffffff00p1023, kMax}});

class OrderHistograms : public OrderTest {
 protected:
  // The elements nearest to each edge, on both sides, and the type's landmarks.
  Sample BesideEdges(DType dtype, const core::OrderOptions& order) {
    Sample sample{"values beside the edges", {dtype, Landmarks(dtype)}};
    std::vector<uint64_t>& patterns = sample.a.patterns;
    for (const Expected& edge : OrderOracle(dtype, order, {}).Solve(Op::kHistogramEdges)) {
      // Unequal numbers of them keep two errors from cancelling.
      for (const uint64_t x : Around(dtype, std::bit_cast<double>(edge.result.bits))) {
        patterns.insert(patterns.end(), Between(random(), 1, 2), x);
      }
    }
    std::shuffle(patterns.begin(), patterns.end(), random());
    return sample;
  }

  void CheckEdges(DType dtype, Range range, int64_t bins) {
    const core::OrderOptions order{.bins = bins, .range = range};
    CheckBothWays(BesideEdges(dtype, order), Histogram(), order);
  }
};
using OrderLargeHistograms = OrderHistograms;
WARPFOLD_ON_EACH_BACKEND(OrderHistograms);
WARPFOLD_ON_EACH_BACKEND(OrderLargeHistograms);

TEST_P(OrderHistograms, ValuesOnAndBesideEdges) {
  for (const DType dtype : kKernelTypes) {
    for (const Range range : kRanges) CheckEdges(dtype, range, dtype == DType::kF32 ? 256 : 49);
  }
}

TEST_P(OrderLargeHistograms, ValuesOnAndBesideEdges) {
  for (const auto& type : core::kDTypes) {
    for (const Range range : kRanges) {
      for (const int64_t bins : Shape{1, 2, 10, Between(random(), 3, 300)}) {
        CheckEdges(type.dtype, range, bins);
      }
    }
  }
}

TEST_P(OrderLargeHistograms, RandomRanges) {
  for (const std::string_view generator : {"normal", "heavy", "wide", "clustered", "subnormal"}) {
    for (int round = 0; round < 20; ++round) {
      const DType dtype = round % 2 == 0 ? DType::kF32 : DType::kF64;
      const Sample ends = Values(generator, round % 4 == 0 ? DType::kF32 : DType::kF64, 2);
      const double x = Format(ends.a.dtype).Decode(ends.a.patterns[0]).rounded;
      const double y = Format(ends.a.dtype).Decode(ends.a.patterns[1]).rounded;
      if (x != y) CheckEdges(dtype, {std::min(x, y), std::max(x, y)}, Between(random(), 1, 500));
    }
  }
}

TEST_P(OrderHistograms, ManyBins) { CheckEdges(DType::kF32, {-3.3, 7.1}, 8193); }

TEST_P(OrderLargeHistograms, ManyBins) {
  for (const int64_t bins : {1023, 4096, 8189, 8190, 8191, 8192, 12'289, 70'001}) {
    CheckEdges(bins % 2 == 0 ? DType::kF32 : DType::kF64, {-3.3, 7.1}, bins);
  }
  // With this many, a float can hardly tell which edge is the nearest.
  CheckEdges(DType::kF32, {-3.3, 7.1}, 500'001);
  CheckEdges(DType::kI64, {0x1p53, 0x1p53 + 4096}, 10'000);
  CheckEdges(DType::kF64, {1, 1 + 0x1p-48}, 10'000);
  for (const Arrangement& input : EachGrouping(6, 500, random())) {
    CheckOrder(input, Values("normal", DType::kF32, input.size()), Histogram(), {.bins = 3000});
  }
}

TEST_P(OrderHistograms, TheDefaultRangeOfEqualValues) {
  for (const double x : {0.0, -0.0, 3.0, -0.1, kLeast, 0x1p50, -0x1p52, 1e16, -1e300, 0x1p1023}) {
    for (const int64_t bins : {1, 7}) {
      CheckBothWays(Listed(DType::kF64, {x, HUGE_VAL, x, NAN}), Histogram(), {.bins = bins});
    }
  }
  CheckBothWays(Listed(DType::kF64, {0.0, -0.0}), Histogram());
  CheckBothWays(Listed(DType::kF32, {1e30, 1e30}), Histogram());
  CheckBothWays(Listed(DType::kBool, {1, 1}), Histogram());
}

// There is no room beyond these, and the edges must stay finite.
TEST_P(OrderHistograms, TheDefaultRangeAtTheEndsOfTheDoubles) {
  for (const double x : {kMax, -kMax}) CheckBothWays(Listed(DType::kF64, {x, x}), Histogram());
  CheckBothWays(Listed(DType::kF64, {kMax, 0, -kMax}), Histogram());
}

TEST_P(OrderHistograms, TheDefaultRangeRoundsOutward) {
  constexpr uint64_t kOdd = (uint64_t{1} << 53) + 1;
  for (const DType dtype : {DType::kI64, DType::kU64}) {
    const Format format(dtype);
    for (const std::vector<uint64_t>& patterns : {std::vector{kOdd, kOdd},
                                                  {kOdd + 2, kOdd + 4},
                                                  {0 - kOdd, 0 - kOdd - 6},
                                                  {format.largest()},
                                                  {format.largest(), 0, format.sign_bit()}}) {
      CheckBothWays({"integers that no double holds", {dtype, patterns}}, Histogram(), {.bins = 3});
    }
  }
}

TEST_P(OrderHistograms, TheDefaultRangeIgnoresWhatTakesNoPart) {
  for (const DType dtype : {DType::kF32, DType::kF64, DType::kF8E5M2}) {
    for (const NanPolicy nan : {NanPolicy::kPropagate, NanPolicy::kSkip}) {
      CheckBothWays(Listed(dtype, {NAN, HUGE_VAL, -HUGE_VAL, HUGE_VAL}), Histogram(), {}, nan);
      CheckBothWays(Listed(dtype, {NAN, 2, -HUGE_VAL, 5, HUGE_VAL}), Histogram(), {}, nan);
    }
    Sample sample = Listed(dtype, {-96, 1, 2, 64, 3, 4, 96});
    CheckOrder(Segmented({2, 3}, 1, 1), sample, Histogram());
    sample.filter = {{}, {0, 1, 1, 0, 1, 1, 1}};
    CheckOrder(Segmented({2, 3}, 1, 1), sample, Histogram());
    CheckBothWays(sample, Histogram());
  }
}

// In the second, every thread races for one counter.
TEST_P(OrderLargeHistograms, MillionsOfValues) {
  constexpr int64_t kSize = 2'200'003;
  for (const std::string_view generator : {"normal", "all equal"}) {
    const Sample sample =
        DrawPeriodic({.generator = generator, .a = DType::kF32, .size = kSize}, 1021);
    core::OrderOptions order{.bins = 256};
    if (generator == "normal") order.range = {-2, 2};
    Check(Ungrouped(kSize), sample, {Histogram()}, {}, {kResident, {}}, order);
  }
}

}  // namespace
}  // namespace warpfold::test
