// The oracle against answers worked out without it.

#include "tests/kernels/oracle/oracle.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "tests/kernels/oracle/exact.h"
#include "tests/kernels/oracle/generators.h"
#include "tests/kernels/oracle/number.h"
#include "tests/kernels/oracle/order_oracle.h"

namespace warpfold::test {
namespace {

constexpr double kMax = std::numeric_limits<double>::max();
constexpr double kLeast = std::numeric_limits<double>::denorm_min();

std::optional<double> Evaluate(Op op, const std::vector<double>& a,
                               const std::vector<double>& b = {}) {
  const Format f64(DType::kF64);
  Oracle oracle(DType::kF64, {});
  for (int64_t i = 0; i < std::ssize(a); ++i) {
    Element element{.a = f64.Decode(std::bit_cast<uint64_t>(a[i])), .position = i};
    if (!b.empty()) element.b = f64.Decode(std::bit_cast<uint64_t>(b[i]));
    oracle.Add(element);
  }
  const std::optional<core::Result> result = oracle.Evaluate(op);
  if (!result || !result->valid) return std::nullopt;
  if (result->dtype == DType::kF64) return std::bit_cast<double>(result->bits);
  return static_cast<double>(result->bits);
}

TEST(OracleTest, DecodesTheLimitsOfEachType) {
  const auto decode = [](DType dtype, uint64_t bits) { return Format(dtype).Decode(bits).rounded; };
  EXPECT_EQ(decode(DType::kBool, 0x80), 1);
  EXPECT_EQ(decode(DType::kI8, 0x80), -128);
  EXPECT_EQ(decode(DType::kI64, uint64_t{1} << 63), -0x1p63);
  EXPECT_EQ(decode(DType::kU16, 0xffff), 65535);
  EXPECT_EQ(decode(DType::kF8E4M3, 0x7e), 448);
  EXPECT_EQ(decode(DType::kF8E4M3, 0x81), -0x1p-9);
  EXPECT_TRUE(std::isnan(decode(DType::kF8E4M3, 0x7f)));
  EXPECT_EQ(decode(DType::kF8E5M2, 0x7b), 57344);
  EXPECT_EQ(decode(DType::kF8E5M2, 0xfc), -HUGE_VAL);
  EXPECT_EQ(decode(DType::kF16, 0x7bff), 65504);
  EXPECT_EQ(decode(DType::kF16, 1), 0x1p-24);
  EXPECT_EQ(decode(DType::kBF16, 0xc049), -3.140625);
  EXPECT_EQ(decode(DType::kF32, std::bit_cast<uint32_t>(0.1F)), double{0.1F});
  EXPECT_EQ(decode(DType::kF64, 1), kLeast);
}

TEST(OracleTest, RoundsAsTheHardwareDoesForOneStep) {
  const Sample sample =
      Generate({.generator = "wide", .a = DType::kF64, .b = DType::kF64, .size = 5000}, 1);
  ASSERT_TRUE(sample.b.has_value());
  for (int64_t i = 0; sample.b && i < sample.size(); ++i) {
    const auto x = std::bit_cast<double>(sample.a.patterns[i]);
    const auto y = std::bit_cast<double>(sample.b->patterns[i]);
    ASSERT_EQ(Evaluate(Op::kSum, {x, y}), x + y);
    ASSERT_EQ(Evaluate(Op::kDot, {x, 1}, {y, 1}), std::fma(x, y, 1));
    ASSERT_EQ(std::bit_cast<uint64_t>(Round(mpq_class(x) / y)), std::bit_cast<uint64_t>(x / y));
    ASSERT_EQ(RoundRoot(std::abs(x)), std::sqrt(std::abs(x)));
  }
}

TEST(OracleTest, RoundsOnceAtTheEndsOfTheRange) {
  EXPECT_EQ(Evaluate(Op::kSum, {1.5e308, 1.5e308, -1.5e308}), 1.5e308);
  EXPECT_EQ(Evaluate(Op::kSum, {kMax, 0x1p970}), HUGE_VAL);
  EXPECT_EQ(Evaluate(Op::kSum, {kMax, 0x1p970, -kLeast}), kMax);
  EXPECT_EQ(Evaluate(Op::kMean, {kLeast, 0}), 0);
  EXPECT_EQ(Evaluate(Op::kMean, {3 * kLeast, 0}), 2 * kLeast);
  EXPECT_EQ(Evaluate(Op::kStd, {3 * kLeast, 0}), 2 * kLeast);
  EXPECT_EQ(Evaluate(Op::kL2, {0x3p1000, 0x4p1000}), 0x5p1000);
}

TEST(OracleTest, KnowsTheDefinitions) {
  EXPECT_EQ(Evaluate(Op::kVar, {2, 4, 4, 4, 5, 5, 7, 9}), 4);
  EXPECT_EQ(Evaluate(Op::kArgmin, {0.0, -0.0, -0.0}), 1);
  EXPECT_EQ(Evaluate(Op::kArgmax, {HUGE_VAL, NAN, NAN}), 1);
  EXPECT_EQ(Evaluate(Op::kMae, {1, 5}, {4, 3}), 2.5);
  EXPECT_EQ(Evaluate(Op::kSse, {1, 5}, {4, 3}), 13);
  EXPECT_EQ(Evaluate(Op::kCosine, {3, 4}, {-1, 0}), -0.6);
  EXPECT_EQ(Evaluate(Op::kCov, {1, 3}, {8, 2}), -3);
  EXPECT_EQ(Evaluate(Op::kCorr, {1, 2, 3}, {1, 3, 2}), 0.5);
  EXPECT_EQ(Evaluate(Op::kCorr, {1, 2}, {7, 7}), std::nullopt);
  EXPECT_EQ(Evaluate(Op::kMismatches, {HUGE_VAL, NAN, 0.0}, {HUGE_VAL, NAN, -0.0}), 1);
}

std::vector<double> Solve(Op op, const std::vector<LongDouble>& values,
                          const core::OrderOptions& order = {}) {
  std::vector<Entry> entries;
  entries.reserve(values.size());
  for (const LongDouble x : values) entries.push_back({x, std::ssize(entries)});
  std::vector<double> results;
  for (const Expected& each : OrderOracle(DType::kF64, order, {entries}).Solve(op)) {
    const uint64_t bits = each.result.bits;
    results.push_back(each.result.dtype == DType::kF64
                          ? std::bit_cast<double>(bits)
                          : static_cast<double>(static_cast<int64_t>(bits)));
  }
  return results;
}

TEST(OracleTest, KnowsTheOrderStatistics) {
  using Values = std::vector<double>;
  EXPECT_EQ(Solve(Op::kQuantile, {0.3, 0.1, 9, -2, 4, 4}, {.q = {0, 0.1, 0.25, 0.99, 1}}),
            (Values{-2, -0.95, 0.15, 8.75, 9}));
  EXPECT_EQ(Solve(Op::kQuantile, {2, 9, HUGE_VAL}, {.q = {0.5, 0.75}}), (Values{9, HUGE_VAL}));
  EXPECT_EQ(Solve(Op::kMedian, {-kMax, kMax}), Values{0});
  EXPECT_EQ(Solve(Op::kMedian, {0x1p53L + 1, 0x1p53L + 2}), Values{0x1p53 + 2});
  EXPECT_EQ(Solve(Op::kArgtopk, {-0.0, 0.0, NAN, 9, 9}, {.k = 6}), (Values{2, 3, 4, 1, 0, -1}));
  const core::OrderOptions order{.bins = 2, .range = Range{0, 4}};
  EXPECT_EQ(Solve(Op::kHistogram, {-0.0, 2, 3, 4, 5, NAN}, order), (Values{1, 3}));
  EXPECT_EQ(Solve(Op::kHistogramAbove, {4, 5, HUGE_VAL, NAN}, order), Values{2});
  EXPECT_EQ(Solve(Op::kHistogramEdges, {3, 3, HUGE_VAL}, {.bins = 2}), (Values{2.5, 3, 3.5}));
  EXPECT_EQ(Solve(Op::kHistogramEdges, {0x1p60}, {.bins = 1}),
            (Values{0x1p60 - 256, 0x1p60 + 256}));
  EXPECT_EQ(Solve(Op::kProd, {0x1p900, 0x1p900, -3, 7, 0x1p-900, 0x1p-900}), Values{-21});
  EXPECT_EQ(Solve(Op::kLogsumexp, {0, -50}), Values{1.9287498479639178e-22});
  EXPECT_EQ(Solve(Op::kLogsumexp, {1000, 1000}), Values{1000.6931471805599});
}

}  // namespace
}  // namespace warpfold::test
