// Quantiles and top-k on the values that are hard to rank.

#include <algorithm>
#include <cmath>
#include <string_view>
#include <vector>

#include "tests/kernels/conformance/order/order_harness.h"
#include "tests/kernels/oracle/repeated.h"

namespace warpfold::test {
namespace {

OpSet Quantiles() { return {Op::kMedian, Op::kQuantile}; }
OpSet Tops() { return {Op::kTopk, Op::kArgtopk}; }

class OrderRanks : public OrderTest {
 protected:
  // Each element is one of these patterns.
  Sample Among(DType dtype, const std::vector<uint64_t>& patterns, int64_t size) {
    Sample sample{"a few distinct values", {dtype, std::vector<uint64_t>(size)}};
    for (uint64_t& x : sample.a.patterns) x = AnyOf(patterns);
    return sample;
  }

  // They share all their bits but the last few, so a selection needs every pass.
  Sample Neighbours(DType dtype, int bits, int64_t size) {
    const uint64_t mask = (uint64_t{1} << std::min(bits, Format(dtype).precision() - 1)) - 1;
    Sample sample = Values("all equal", dtype, size);
    sample.recipe = "neighbours";
    for (uint64_t& x : sample.a.patterns) x ^= random()() & mask;
    return sample;
  }

  void CheckPairsOfLandmarks(DType dtype) {
    const std::vector<uint64_t> marks = Landmarks(dtype);
    const core::OrderOptions order{.q = {0, 0x1p-1074, 0.25, 0.5, 1 - 0x1p-53, 1}, .k = 3};
    Sample all{"pairs of landmarks", {dtype}};
    for (size_t i = 0; i < marks.size(); ++i) {
      for (size_t j = 0; j <= i; ++j) {
        const Sample pair{"two landmarks", {dtype, {marks[i], marks[j]}}};
        Check(Ungrouped(2), pair, {Quantiles() + Tops()}, {}, {kResident}, order);
        all.a.patterns.insert(all.a.patterns.end(), {marks[j], marks[i]});
      }
    }
    for (const NanPolicy nan : {NanPolicy::kPropagate, NanPolicy::kSkip}) {
      CheckOrder({{all.size()}, ByBlock{2}}, all, Quantiles() + Tops(), order, nan);
    }
  }

  // A few greater values come late, and the rest of the top k are the first of the ties.
  void CheckTiesAtTheThreshold(DType dtype, int64_t size, int64_t k) {
    const Format format(dtype);
    Sample sample{"ties", {dtype, std::vector(size, format.Encode(3.0))}};
    for (int64_t i = 0; i < size / 50; i += Between(random(), 1, 2)) sample.a.patterns[i] = 0;
    for (int i = 0; i < 5; ++i) {
      sample.a.patterns[Between(random(), size / 2, size - 1)] = format.Encode(4.0 + i % 2);
    }
    const Arrangement input = Ungrouped(size);
    Check(input, k % 2 == 0 ? sample : Filtered(input, sample), {Tops() + Quantiles()}, {},
          {kResident}, {.q = {0.01, 1}, .k = k});
  }
};
using OrderLargeRanks = OrderRanks;
using OrderHuge = OrderTest;
WARPFOLD_ON_EACH_BACKEND(OrderRanks);
WARPFOLD_ON_EACH_BACKEND(OrderLargeRanks);
WARPFOLD_ON_THE_GPU(OrderHuge);
// It costs a minute of CPU time, so it takes --gtest_also_run_disabled_tests.
INSTANTIATE_TEST_SUITE_P(DISABLED_Slow, OrderHuge, ::testing::Values("cpu"),
                         [](const auto& named) { return named.param; });

TEST_P(OrderRanks, PairsOfLandmarks) { CheckPairsOfLandmarks(DType::kF64); }

TEST_P(OrderLargeRanks, PairsOfLandmarks) {
  for (const auto& type : core::kDTypes) CheckPairsOfLandmarks(type.dtype);
}

TEST_P(OrderRanks, EqualAndNearlyEqualValues) {
  for (const DType dtype : {DType::kF32, DType::kF64, DType::kI64, DType::kU64, DType::kI16}) {
    for (const int bits : {0, 1, 13}) {
      CheckBothWays(Neighbours(dtype, bits, 3000), Quantiles() + Tops(), {.q = AnyQ(5), .k = 40});
    }
  }
}

// Zeros order by their sign, all NaNs tie whatever their bits, and so do all true bytes.
TEST_P(OrderRanks, DuplicatesThatDifferInTheirBits) {
  for (const DType dtype : {DType::kF32, DType::kF64, DType::kBF16, DType::kF8E4M3}) {
    for (const std::string_view generator : {"signed zeros", "half NaN and infinities"}) {
      CheckBothWays(Values(generator, dtype, 100), Quantiles() + Tops(), {.q = AnyQ(5), .k = 98});
    }
  }
  CheckBothWays(Among(DType::kBool, {0, 1, 2, 0x80, 0xff}, 100), Quantiles() + Tops(),
                {.q = {0.1, 0.2, 0.9}, .k = 20});
}

// The point between the neighbours needs more bits than any double has.
TEST_P(OrderRanks, InterpolationRoundsOnce) {
  const auto check = [&](std::string_view generator, DType dtype) {
    const core::OrderOptions order{.q = AnyQ(40)};
    CheckOrder({{200, 2}, ByAxes{{1}}}, Values(generator, dtype, 400), Quantiles(), order);
    CheckBothWays(Values(generator, dtype, 6), Quantiles(), order);
  };
  for (const std::string_view generator : {"wide", "top", "subnormal", "clustered"}) {
    check(generator, DType::kF64);
  }
  for (const DType dtype : {DType::kI64, DType::kU64}) {
    for (const std::string_view generator : {"beyond 53 bits", "top"}) check(generator, dtype);
  }
  check("top", DType::kI8);
}

// Whether h is whole depends on its rounding, and an infinity beside it shows any slip.
TEST_P(OrderRanks, RanksThatRoundToWholeNumbers) {
  core::OrderOptions order;
  for (const double q : {0.1, 0.3, 0.7, 0.9}) {
    order.q.insert(order.q.end(), {std::nextafter(q, 0), q, std::nextafter(q, 1)});
  }
  order.q.push_back(-0.0);
  CheckBothWays(Listed(DType::kF64, {-HUGE_VAL, 1, 2, 3, 4, 5, 6, 7, HUGE_VAL, HUGE_VAL, HUGE_VAL}),
                Quantiles(), order);
}

TEST_P(OrderRanks, ManyQuantiles) {
  for (const int64_t count : {1, 5, 40, 1000}) {
    CheckBothWays(Values("normal", count == 40 ? DType::kF64 : DType::kF32, 5000), {Op::kQuantile},
                  {.q = AnyQ(count)});
  }
}

TEST_P(OrderLargeRanks, ManyQuantiles) {
  for (const DType dtype : {DType::kF32, DType::kF64, DType::kU8, DType::kF16, DType::kI64}) {
    for (const int64_t count : {1, 5, 40, 1000}) {
      const std::string_view generator = count % 8 == 0 ? "wide" : "normal";
      CheckOrder(Ungrouped(60'001), Values(generator, dtype, 60'001), Quantiles(),
                 {.q = AnyQ(count)});
    }
  }
  CheckBothWays(Values("normal", DType::kF32, 1000), {Op::kQuantile},
                {.q = AnyQ(core::kMaxQuantiles)});
}

// With no top k, the GPU selects a few quantiles within each group, and sorts no values.
TEST_P(OrderRanks, FewQuantilesOfUnevenGroups) {
  for (const auto& type : core::kDTypes) {
    for (const Arrangement& input : {Keyed(AnyKeys(300, 5), 7), Keyed(AnyKeys(40, 9), 9, 3),
                                     Segmented({0, 1, 2, 33, 0, 200, 0}, 2, 1)}) {
      const Sample sample = DrawGroups(input, {.a = type.dtype});
      for (const NanPolicy nan : {NanPolicy::kPropagate, NanPolicy::kSkip}) {
        Check(input, Between(random(), 0, 1) == 0 ? sample : Filtered(input, sample), {Quantiles()},
              {.nan = nan}, {AnyOf(MixedFeeds(input))}, {.q = AnyQ(Between(random(), 1, 8))});
      }
    }
  }
}

// The last group is too long for one block of threads, which the GPU learns only on the way.
TEST_P(OrderLargeRanks, FewQuantilesOfLongGroups) {
  for (const int64_t longest : {3000, 35'000, 200'000}) {
    std::vector<int64_t> keys = AnyKeys(20'000, 100);
    keys.insert(keys.end(), longest, 100);
    std::ranges::shuffle(keys, random());
    const Arrangement input = Keyed(keys, 101);
    for (const DType dtype : {DType::kF64, DType::kI32, DType::kBF16}) {
      Check(input, Values("normal", dtype, std::ssize(keys)), {Quantiles()}, {}, {kResident},
            {.q = {0.99}});
    }
    Check(input, Neighbours(DType::kF64, 5, std::ssize(keys)), {{Op::kMedian}}, {}, {kResident});
  }
}

TEST_P(OrderRanks, KAroundAndBeyondTheSize) {
  for (const DType dtype : {DType::kF32, DType::kI64, DType::kU8}) {
    const Sample sample = Values("normal", dtype, 70);
    for (const int64_t k : {1, 69, 70, 71, 3000}) CheckBothWays(sample, Tops(), {.k = k});
    CheckBothWays(Filtered(Ungrouped(70), sample), Tops(), {.k = 69});
  }
}

TEST_P(OrderLargeRanks, LargeKOfSortedAndUnsortedData) {
  for (const std::string_view generator : {"ascending", "descending", "heavy", "mostly zeros"}) {
    for (const int64_t k : {100, 1025, 70'000}) {
      Check(Ungrouped(100'003), Values(generator, AnyOf(kKernelTypes), 100'003), {Tops()}, {},
            {kResident}, {.k = k});
    }
  }
}

// There are more ties than a selection would list and sort.
TEST_P(OrderRanks, TiesAtTheThreshold) {
  for (const int64_t k : {3, 100, 1001}) CheckTiesAtTheThreshold(AnyOf(kKernelTypes), 120'000, k);
}

TEST_P(OrderLargeRanks, MillionsOfTiesAtTheThreshold) {
  CheckTiesAtTheThreshold(DType::kF32, 1'200'003, 100);
  CheckTiesAtTheThreshold(DType::kI64, 2'200'003, 5001);
  CheckTiesAtTheThreshold(DType::kU8, 1'200'003, 70'000);
}

TEST_P(OrderLargeRanks, MillionsOfValues) {
  constexpr int64_t kSize = 1'200'003;
  const core::OrderOptions order{.q = {0.001, 0.25, 0.99}, .k = 100};
  CheckOrder(Ungrouped(kSize), Values("normal", DType::kF32, kSize), Quantiles() + Tops(), order);
  CheckOrder(Ungrouped(kSize), Neighbours(DType::kF64, 4, kSize), Quantiles() + Tops(), order);
}

// One value occurs more than 2^32 times, and the greatest ones lie beyond that position.
TEST_P(OrderHuge, MoreThan32BitsOfElements) {
  constexpr int64_t kSize = (int64_t{1} << 32) + (int64_t{1} << 26);
  if (on_gpu() && backend().info().memory_bytes < 2 * kSize) {
    GTEST_SKIP() << "The GPU has too little memory";
  }
  Array pattern{DType::kU8, std::vector<uint64_t>(kPeriod, 100)};
  pattern.patterns[3] = 5;
  pattern.patterns[700] = 130;
  const Array tail{DType::kU8, {0, 254, 255, 254, 130, 255}};
  const Repeated repeated(pattern, kSize, tail);
  const int64_t size = std::ssize(repeated.bytes());

  const core::Query query{
      .ops = {Op::kQuantile, Op::kTopk, Op::kArgtopk, Op::kHistogram, Op::kHistogramAbove},
      .a = DType::kU8,
      .order = {
          .q = {0, 1e-10, 0.5, 0.9995, 1 - 8e-10, 1}, .k = 7, .bins = 4, .range = Range{1, 201}}};
  // The top k reach only the first k periods, so the others are one weighted period.
  std::vector<Entry> entries;
  const int64_t k = query.order.k;
  entries.reserve((k + 2) * kPeriod);
  for (int64_t i = 0; i < (k + 1) * kPeriod; ++i) {
    entries.push_back({static_cast<LongDouble>(pattern.patterns[i % kPeriod]), i,
                       i < k * kPeriod ? 1 : repeated.repeats() - k});
  }
  int64_t position = repeated.repeats() * kPeriod;
  for (const uint64_t x : tail.patterns)
    entries.push_back({static_cast<LongDouble>(x), position++});
  const OrderOracle oracle(DType::kU8, query.order, {entries});

  // The CPU's own memory is the host's, so it needs no copy.
  const auto buffer = on_gpu() ? backend().Upload(repeated.bytes()).value() : nullptr;
  const core::Chunk chunk{
      .a = core::Data::OnDevice(buffer ? buffer->data() : repeated.bytes().data()), .count = size};
  // It could not hold a sorted copy.
  SetLimit(int64_t{1} << 30);
  const auto reduction = Start(query, {size}, core::Whole{}, {.resident = chunk}).value();
  ASSERT_EQ(reduction->Add(NextWorker(), chunk), absl::OkStatus());
  ASSERT_EQ(reduction->Finish(NextWorker()), absl::OkStatus());
  EXPECT_EQ(
      CompareResults(*reduction, {}, [&](Op op, int64_t i) { return oracle.Solve(op).at(i); }), "");
}

}  // namespace
}  // namespace warpfold::test
