// prod and logsumexp: within their bounds, and the same bits however they are run.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>
#include <vector>

#include "tests/kernels/conformance/order/order_harness.h"
#include "tests/kernels/oracle/repeated.h"

namespace warpfold::test {
namespace {

constexpr double kMax = std::numeric_limits<double>::max();
constexpr double kLeast = std::numeric_limits<double>::denorm_min();

class OrderInexact : public OrderTest {
 protected:
  double Uniform(double low, double high) {
    return std::uniform_real_distribution<double>(low, high)(random());
  }

  // Each list is a group, and then an input by itself.
  void CheckLists(Op op, const std::vector<std::vector<double>>& lists) {
    std::vector<double> all;
    std::vector<int64_t> lengths;
    for (const std::vector<double>& list : lists) {
      all.insert(all.end(), list.begin(), list.end());
      lengths.push_back(std::ssize(list));
      Check(Ungrouped(lengths.back()), Listed(DType::kF64, list), {{op}}, {}, {kResident});
    }
    CheckOrder(Segmented(lengths), Listed(DType::kF64, all), {op});
  }

  // Each factor undoes most of the product so far, which therefore stays near 1.
  Sample NearOne(DType dtype, int64_t size, double spread) {
    const Format format(dtype);
    Sample sample{"a product near 1", {dtype}};
    double product = 1;
    for (int64_t i = 0; i < size; ++i) {
      const double target = i + 1 < size ? std::exp(Uniform(-spread, spread)) : 1;
      sample.a.patterns.push_back(format.Encode((i % 3 == 0 ? -target : target) / product));
      product *= format.Decode(sample.a.patterns.back()).rounded;
    }
    return sample;
  }

  // A product also fits a plain state, which is how small requests are batched.
  void CheckProduct(const Sample& sample) {
    CheckBothWays(sample, {Op::kProd});
    const Arrangement input = Ungrouped(sample.size());
    const GroupOracle oracle(input, sample, {Op::kProd}, {});
    const Reference reference(input, sample, {Op::kProd}, NanPolicy::kPropagate, random());
    const PlacedInput placed(backend(), input, sample, 0, input.size(), AnyMemories(), random());
    Reduction reduction(sample, {Op::kProd}, {});
    const int64_t cut = Between(random(), 0, input.size());
    RunTasks(
        {{placed.Task(reduction.state, cut, input.size()), placed.Task(reduction.state, 0, cut)}});
    EXPECT_EQ(CompareValue(reduction.state.Finalize().value().at(0),
                           reference.Pin(oracle.Evaluate(Op::kProd, 0, false), 0)),
              "")
        << sample.recipe << "; " << input.size() << " of " << core::Info(sample.a.dtype).name
        << " in two tasks";
  }

  // The odd parts of each group multiply to at most 53 bits, and its exponents nearly cancel.
  void CheckRepresentable(DType dtype, int64_t groups, int64_t length) {
    const Format format(dtype);
    const Arrangement input{{groups, length}, ByAxes{{1}}};
    Sample sample{"representable products", {dtype}};
    for (int64_t group = 0; group < groups; ++group) {
      uint64_t product = 1;
      int exponent = 0;
      for (int64_t i = 0; i < length; ++i) {
        const int64_t room = ((int64_t{1} << 53) - 1) / static_cast<int64_t>(product);
        const int64_t most = std::min(
            room, (int64_t{1} << Between(random(), 1, std::min(format.precision(), 53))) - 1);
        const uint64_t factor = Between(random(), (most + 1) / 2, most);
        product *= factor;
        const int reach =
            format.is_float() ? std::max(format.high() - 2 * format.precision(), 0) : 0;
        exponent = i % 2 == 1 ? -exponent : static_cast<int>(Between(random(), 0, reach));
        sample.a.patterns.push_back(format.Encode(Between(random(), 0, 1) == 0, factor, exponent));
      }
    }
    const GroupOracle oracle(input, sample, {Op::kProd}, {});
    for (int64_t group = 0; group < groups; ++group) {
      const Range bounds = oracle.Evaluate(Op::kProd, group, false).bounds.value();
      ASSERT_EQ(bounds.low, bounds.high) << "The test's own product is not representable";
    }
    CheckOrder(input, sample, {Op::kProd});
  }
};
using OrderLargeInexact = OrderInexact;
WARPFOLD_ON_EACH_BACKEND(OrderInexact);
WARPFOLD_ON_EACH_BACKEND(OrderLargeInexact);

TEST_P(OrderInexact, PairsOfLandmarks) {
  for (const DType dtype : {DType::kF32, DType::kF64, DType::kF8E5M2, DType::kI64, DType::kU64}) {
    Sample sample{"pairs of landmarks", {dtype}};
    for (const uint64_t x : Landmarks(dtype)) {
      for (const uint64_t y : Landmarks(dtype))
        sample.a.patterns.insert(sample.a.patterns.end(), {x, y});
    }
    for (const NanPolicy nan : {NanPolicy::kPropagate, NanPolicy::kSkip}) {
      CheckOrder({{sample.size()}, ByBlock{2}}, sample, {Op::kProd, Op::kLogsumexp}, {}, nan);
    }
  }
}

TEST_P(OrderInexact, ProductsAtTheEndsOfTheRange) {
  CheckLists(Op::kProd, {{0x1p900, 0x1p900, -3, 7, 0x1p-900, 0x1p-900},
                         {0x1p-900, 0x1p-900, 5, 0x1p900, 0x1p900},
                         {kMax, 1},
                         {kMax, 0.5, 2},
                         {0x1p1023, -2},
                         {kMax, kMax, kLeast, kLeast},
                         {kMax, kMax, 0},
                         {kLeast, kLeast, -HUGE_VAL},
                         {kLeast, 3},
                         {-kLeast, 0.125},
                         {-kLeast, kLeast, kLeast},
                         {0x1.8p-1000, 0x1.4p-60},
                         {0x1p-1022, 1 - 0x1p-53},
                         {-1, 0},
                         {-0.0},
                         {0, HUGE_VAL},
                         {-HUGE_VAL, -HUGE_VAL},
                         {1 + 0x1p-52, 1 - 0x1p-53}});
}

TEST_P(OrderInexact, RepresentableProductsAreExact) {
  for (const DType dtype : {DType::kF32, DType::kF64, DType::kI64, DType::kU8, DType::kBF16}) {
    for (const int64_t length : {2, 6, 70}) CheckRepresentable(dtype, 50, length);
  }
}

TEST_P(OrderLargeInexact, RepresentableProductsAreExact) {
  for (const DType dtype : kKernelTypes) {
    for (const int64_t length : {2, 4, 40}) CheckRepresentable(dtype, 20'000 / length, length);
    CheckRepresentable(dtype, 3, 10'000);
  }
}

// A product of one element is that element, so this reaches every entry of any table of logarithms.
TEST_P(OrderLargeInexact, SingleValues) {
  for (const auto& type : core::kDTypes) {
    const int64_t size = type.bytes == 1 ? 1000 : 10'000;
    Check({{size}, ByBlock{1}}, Values("wide", type.dtype, size), {{Op::kProd, Op::kLogsumexp}}, {},
          {kResident});
  }
}

TEST_P(OrderInexact, ProductsNearOne) {
  for (const DType dtype : {DType::kF32, DType::kF64}) {
    for (const double spread : {1e-15, 1e-6, 1.0, 40.0}) CheckProduct(NearOne(dtype, 1000, spread));
  }
  CheckProduct(NearOne(DType::kF32, kTunedSize + 5, 1));
  CheckProduct(Values("beyond 53 bits", DType::kI64, 12));
}

// With one factor throughout, the errors of its logarithm all add up.
TEST_P(OrderLargeInexact, LongProductsNearOne) {
  constexpr int64_t kSize = 300'001;
  CheckProduct(NearOne(DType::kF64, kSize, 0.5));
  CheckProduct(Listed(DType::kF64, std::vector(kSize, 1 - 0x1p-53)));
  CheckProduct(Listed(DType::kF32, std::vector(kSize, 1.001)));
}

TEST_P(OrderInexact, LogsumexpAtTheEndsOfTheRange) {
  CheckLists(Op::kLogsumexp, {{0},
                              {-0.0},
                              {0, -50},
                              {0, -700, -701},
                              {0, -740},
                              {0, -745, -745, -745, -745, -745, -745, -745},
                              {0, -800},
                              {kLeast, -730},
                              {1e-300, -690},
                              {-1e-20, -46},
                              {-std::numbers::ln2, -std::numbers::ln2},
                              {1000, 1000},
                              {-1000, -1001},
                              {kMax, kMax, -kMax},
                              {-kMax, -kMax},
                              {1e17, 1e17 + 16},
                              {-HUGE_VAL, -HUGE_VAL},
                              {-HUGE_VAL, 3},
                              {HUGE_VAL, HUGE_VAL, 1, -HUGE_VAL},
                              {HUGE_VAL, NAN}});
}

// With a maximum of 0 the bound is relative to a tiny result, so each exponential must be good.
TEST_P(OrderInexact, LogsumexpNearZero) {
  for (const DType dtype : {DType::kF32, DType::kF64, DType::kI32}) {
    std::vector<double> values;
    for (int group = 0; group < 1000; ++group) {
      const double x = group % 2 == 0 ? Uniform(-750, 0) : -std::exp(Uniform(-40, 4));
      values.insert(values.end(), {x, group % 5 == 0 ? std::exp(x) : 0, x - Uniform(0, 3)});
    }
    CheckOrder({{1000, 3}, ByAxes{{1}}}, Listed(dtype, values), {Op::kLogsumexp});
  }
}

// In the first two, the terms are each too small to change the sum, but not all together.
TEST_P(OrderLargeInexact, LongLogsumexps) {
  constexpr int64_t kSize = 300'001;
  for (const double small : {-40.1, -750.1}) {
    std::vector values(kSize, small);
    values[kSize / 2] = 0;
    CheckBothWays(Listed(small < -100 ? DType::kF64 : DType::kF32, values), {Op::kLogsumexp});
  }
  for (const DType dtype : {DType::kF32, DType::kF64, DType::kBF16}) {
    CheckBothWays(DrawPeriodic({.generator = "normal", .a = dtype, .size = kSize}, kPeriod),
                  {Op::kLogsumexp});
  }
}

using OrderHugeInexact = OrderTest;
WARPFOLD_ON_EACH_BACKEND(OrderHugeInexact);

// These terms lie too far apart to condense, so there are more than one step can list. Every peak
// must still count once.
TEST_P(OrderHugeInexact, LogsumexpOfTermsThatDoNotCondense) {
  std::vector<double> values(kPeriod);
  for (int64_t i = 0; i < kPeriod; ++i)
    values[i] = i % 50 == 0 ? -1.0 * (i % 300) : -400.0 - i % 300;
  const Sample period = Listed(DType::kF16, values);
  const Repeated all(period.a, int64_t{5} << 24, {period.a.dtype});
  std::vector<Entry> entries;
  entries.reserve(kPeriod);
  for (int64_t i = 0; i < kPeriod; ++i) {
    entries.push_back({Format(DType::kF16).Decode(period.a.patterns[i]).exact(), i, all.repeats()});
  }
  Expected expected = OrderOracle(DType::kF16, {}, {entries}).Solve(Op::kLogsumexp).at(0);

  const int64_t size = all.repeats() * kPeriod;
  const auto reduction =
      Start(QueryFor(period, {Op::kLogsumexp}, {}), {size}, core::Whole{}).value();
  ASSERT_EQ(reduction->Add(NextWorker(), {.a = all.bytes().data(), .count = size}),
            absl::OkStatus());
  ASSERT_EQ(reduction->Finish(NextWorker()), absl::OkStatus());
  core::Verdict verdict{};
  uint64_t& bits = expected.result.bits;  // Only the bounds are known.
  ASSERT_EQ(reduction->Read(NextWorker(), Op::kLogsumexp, 0, {&bits, 1}, {&verdict, 1}),
            absl::OkStatus());
  EXPECT_EQ(
      CompareValue({Op::kLogsumexp, DType::kF64, bits, verdict == core::Verdict::kValid}, expected),
      "");
}

// The terms of so many elements are summed in steps, which end inside the rows of the keys and of
// the filter.
TEST_P(OrderHugeInexact, LogsumexpInSeveralSteps) {
  constexpr int64_t kColumns = 3;
  constexpr int64_t kGroups = 2;
  constexpr int64_t kRows = (int64_t{1} << 25) / kColumns + 1;
  Sample period = Values("normal", DType::kF8E4M3, kPeriod * kColumns);
  period.filter = AnyFilter(DType::kI8, kPeriod, kColumns, random());
  const std::vector<int64_t> keys = AnyKeys(kPeriod, kGroups);
  const Repeated all_values(period.a, kRows * kColumns, {period.a.dtype});
  const Repeated all_keys({DType::kU8, {keys.begin(), keys.end()}}, kRows, {DType::kU8});
  const Repeated all_filter({DType::kI8, period.filter->patterns}, kRows, {DType::kI8});
  const int64_t rows = all_keys.repeats() * kPeriod;

  std::vector<std::vector<Entry>> groups(kGroups * kColumns);
  for (int64_t i = 0; i < period.size(); ++i) {
    if (!period.filter->Keeps(i)) continue;
    groups[keys[i / kColumns] * kColumns + i % kColumns].push_back(
        {Format(period.a.dtype).Decode(period.a.patterns[i]).exact(), i / kColumns,
         all_keys.repeats()});
  }
  std::vector<Expected> expected = OrderOracle(period.a.dtype, {}, groups).Solve(Op::kLogsumexp);

  const auto reduction = Start(QueryFor(period, {Op::kLogsumexp}, {}), {rows, kColumns},
                               core::ByKeys{.dtype = DType::kU8, .groups = kGroups})
                             .value();
  ASSERT_EQ(reduction->Add(NextWorker(), {.a = all_values.bytes().data(),
                                          .keys = all_keys.bytes().data(),
                                          .filter = all_filter.bytes().data(),
                                          .count = rows * kColumns}),
            absl::OkStatus());
  ASSERT_EQ(reduction->Finish(NextWorker()), absl::OkStatus());
  std::vector<uint64_t> values(groups.size());
  std::vector<core::Verdict> verdicts(groups.size());
  ASSERT_EQ(reduction->Read(NextWorker(), Op::kLogsumexp, 0, values, verdicts), absl::OkStatus());
  for (size_t i = 0; i < groups.size(); ++i) {
    expected[i].result.bits = values[i];  // Only the bounds are known.
    const core::Result got{Op::kLogsumexp, DType::kF64, values[i],
                           verdicts[i] == core::Verdict::kValid};
    EXPECT_EQ(CompareValue(got, expected[i]), "") << "group " << i;
  }
}

}  // namespace
}  // namespace warpfold::test
