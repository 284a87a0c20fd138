// What the order statistics refuse, and what they say.

#include <cmath>
#include <limits>
#include <vector>

#include "tests/kernels/conformance/order/order_harness.h"
#include "tests/kernels/oracle/repeated.h"

namespace warpfold::test {
namespace {

using core::ByKeys;
using core::Whole;

constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

core::Query Asking(Op op) { return {.ops = {op}, .a = DType::kF32, .order = {.q = {0.5}, .k = 3}}; }

using OrderFaults = OrderTest;
using OrderLargeFaults = OrderTest;
WARPFOLD_ON_EACH_BACKEND(OrderFaults);
WARPFOLD_ON_EACH_BACKEND(OrderLargeFaults);

TEST_P(OrderFaults, BadOptions) {
  const auto expect = [&](Op op, const core::OrderOptions& order, const char* word) {
    const core::Query query{.ops = {Op::kSum, op}, .order = order};
    EXPECT_EQ(CompareError(Start(query, {10}, Whole{}).status(), kInvalid, word), "")
        << core::Info(op).name;
  };
  expect(Op::kQuantile, {}, "q");
  for (const double q : {-0x1p-1074, 1 + 0x1p-52, HUGE_VAL, double{NAN}}) {
    expect(Op::kQuantile, {.q = {0.5, q}}, "q");
  }
  expect(Op::kQuantile, {.q = std::vector(core::kMaxQuantiles + 1, 0.5)}, "q");
  for (const int64_t k : {0, -1}) {
    for (const Op op : {Op::kTopk, Op::kArgtopk}) expect(op, {.k = k}, "k");
  }
  for (const Op op :
       {Op::kHistogram, Op::kHistogramEdges, Op::kHistogramBelow, Op::kHistogramAbove}) {
    for (const int64_t bins : Shape{0, -1, core::kMaxBins + 1, kMost}) {
      expect(op, {.bins = bins}, "bins");
    }
    for (const Range range :
         {Range{1, 1}, {2, 1}, {-0.0, 0.0}, {0, HUGE_VAL}, {-HUGE_VAL, 0}, {NAN, 1}, {0, NAN}}) {
      expect(op, {.range = range}, "range");
    }
  }
  const core::Query unused{.ops = {Op::kMedian}, .order = {.q = {7}, .k = -1, .bins = 0}};
  EXPECT_EQ(Start(unused, {10}, Whole{}).status(), absl::OkStatus());
}

TEST_P(OrderFaults, TheFirstNanIsNamed) {
  for (const Arrangement& input : GroupingsAndWhole(4, 6)) {
    Sample sample = Values("normal", DType::kF32, input.size());
    for (int64_t i = input.size() / 3; i < input.size(); i += Between(random(), 1, 4)) {
      sample.a.patterns[i] = Format(DType::kF32).Encode(NAN);
    }
    Check(input, Filtered(input, sample),
          {{Op::kMedian}, {Op::kArgtopk}, {Op::kHistogram}, {Op::kLogsumexp}, {Op::kProd}},
          {.nan = NanPolicy::kError}, {AnyOf(MixedFeeds(input))}, AnyOrder());
  }
}

TEST_P(OrderFaults, BadKeysAndOffsets) {
  for (const Arrangement& input :
       {Keyed({0, 1, 2, 77, 1, -5}, 3, 2), Arrangement{{6, 2}, core::ByOffsets{{0, 1, 2, 77}}}}) {
    Sample sample = Values("normal", DType::kF32, input.size());
    sample.filter = {{.columns = 2}, {1, 1, 0, 1, 1, 1}};
    for (const Op op : OrderOps()) {
      const core::Query query = QueryFor(sample, {op}, {}, AnyOrder());
      for (const Feed& feed : {kResident, Feed{.longest = 8, .open = true}}) {
        const absl::Status status = Reduce(input, sample, query, feed).status();
        EXPECT_EQ(CompareError(status, kInvalid, "3") + CompareError(status, kInvalid, "77"), "")
            << core::Info(op).name << ", " << input.Describe();
        EXPECT_EQ(budget().used(), 0);
      }
    }
  }
}

TEST_P(OrderFaults, InputThatCannotBeHeldIsRefusedUpFront) {
  SetLimit((int64_t{1} << 30) + 1);
  const Shape shape = {int64_t{1} << 30};
  const PlacedArray start(backend(), Listed(DType::kF32, {0}).a, Memory::kDevice);
  for (const Op op : {Op::kMedian, Op::kQuantile, Op::kTopk, Op::kHistogram, Op::kLogsumexp}) {
    SCOPED_TRACE(core::Info(op).name);
    ExpectExhausted(Start(Asking(op), shape, Whole{}).status());
    ExpectExhausted(Start(Asking(op), {kMost}, Whole{}).status());
    ExpectExhausted(Start(Asking(op), shape, ByKeys{.groups = 2}).status());
    // Nothing reads the array before its first chunk.
    EXPECT_EQ(Start(Asking(op), shape, Whole{}, {.resident = {.a = start.At(0)}}).status(),
              absl::OkStatus());
  }
  // One pass serves these.
  core::Query query{.ops = {Op::kProd, Op::kHistogram}, .order = {.range = Range{0, 1}}};
  EXPECT_EQ(Start(query, shape, Whole{}).status(), absl::OkStatus());
}

TEST_P(OrderFaults, TheFilterOfAnEnormousRowIsHeld) {
  const int64_t columns = kMost - 1000;
  const core::Query query{.ops = {Op::kHistogram},
                          .a = DType::kU8,
                          .order = {.bins = 1, .range = Range{0, 1}},
                          .where = core::Where{.columns = columns}};
  const Finished reduction = Start(query, {1, columns}, Whole{});
  ASSERT_EQ(reduction.status(), absl::OkStatus());
  const std::byte one{1};
  ASSERT_EQ((*reduction)->Add(NextWorker(), {.a = &one, .filter = &one, .count = 1}),
            absl::OkStatus());
  ASSERT_EQ((*reduction)->Finish(NextWorker()), absl::OkStatus());
  uint64_t count = 0;
  core::Verdict verdict{};
  ASSERT_EQ((*reduction)->Read(NextWorker(), Op::kHistogram, 0, {&count, 1}, {&verdict, 1}),
            absl::OkStatus());
  EXPECT_EQ(count, 1);
}

TEST_P(OrderFaults, ResultsBeyondAnyMemory) {
  SetLimit(123'456'789);
  for (const Op op : {Op::kQuantile, Op::kTopk, Op::kHistogram}) {
    SCOPED_TRACE(core::Info(op).name);
    const core::Query query{.ops = {op}, .order = {.q = AnyQ(1000), .k = 1000, .bins = 1000}};
    for (const int64_t groups : Shape{1'000'000, int64_t{1} << 56, kMost}) {
      ExpectExhausted(Start(query, {10}, ByKeys{.groups = groups}).status());
    }
  }
  for (const int64_t k : Shape{int64_t{1} << 40, int64_t{1} << 61, kMost}) {
    ExpectExhausted(Start({.ops = {Op::kTopk}, .order = {.k = k}}, {10}, Whole{}).status());
  }
}

TEST_P(OrderFaults, WhatAKnownShapeLeasesAtTheStartIsEnough) {
  for (const Arrangement& input : GroupingsAndWhole(10, 30)) {
    const Sample sample = Values("normal", DType::kF32, input.size());
    const core::OrderOptions order = AnyOrder();
    const core::Query query = QueryFor(sample, OrderOps() + OpSet{Op::kSum}, {}, order);
    const int64_t needed = LeastLimit(query, input);
    SetLimit(needed - 1);
    ExpectExhausted(Start(query, input.shape, input.grouping).status());
    SetLimit(needed);
    Check(input, sample, {query.ops}, {}, {{.longest = 100}}, order);
    EXPECT_EQ(budget().used(), 0);
  }
}

TEST_P(OrderLargeFaults, OpenInputOutgrowsTheBudget) {
  const Sample sample =
      DrawPeriodic({.generator = "normal", .a = DType::kF64, .size = 1 << 20}, kPeriod);
  const core::Query query = QueryFor(sample, {Op::kMedian}, {});
  int64_t at_first = 0;
  {
    const auto held = Start(query, {kUnknownLength}, Whole{}).value();
    at_first = budget().used();
  }
  SetLimit(at_first + 4'000'001);
  ExpectExhausted(
      Reduce(Ungrouped(sample.size()), sample, query, {.longest = 50'000, .open = true}).status());
}

}  // namespace
}  // namespace warpfold::test
