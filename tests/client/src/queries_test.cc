// Row ranges, filters and order statistics, through the library.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "tests/client/src/samples.h"
#include "tests/client/support.h"
#include "tests/server/test_server.h"
#include "warpfold/client.h"

namespace warpfold::test {
namespace {

class QueriesTest : public testing::Test {
 protected:
  // The one result of a request, as doubles.
  Doubles Ask(const Request& request) const {
    return ValuesOf<double>(client_.Reduce(request).value().results.at(0));
  }

  const std::vector<float> six_ = {1, 2, 3, 4, 5, 6};
  TestServer server_;
  const Client client_ = Client::Connect(server_.address()).value();
};

TEST_F(QueriesTest, ValidateNamesTheFault) {
  const auto refused = [this](Op op, const auto& change, std::string_view words) {
    Request request = {.ops = {op}, .a = six_};
    change(request);
    return Refused(Validate(request), words);
  };
  const auto nothing = [](Request& /*request*/) {};
  const Ints keys(6);
  PieceSource open(DType::kU8, {kUnknownLength}, {}, {});
  EXPECT_TRUE(refused(Op::kQuantile, nothing, "at least one q"));
  EXPECT_TRUE(refused(Op::kArgtopk, nothing, "k of at least 1"));
  EXPECT_TRUE(refused(Op::kQuantile, [](Request& r) { r.options.q = {0, NAN}; }, "0 to 1"));
  EXPECT_TRUE(refused(Op::kHistogram, [](Request& r) { r.options.bins = 0; }, "bins"));
  EXPECT_EQ(client_.Reduce({.ops = {Op::kSum}, .a = six_, .options = {.bins = 0}})
                .value()
                .Get<double>(Op::kSum)
                .value(),
            21);
  EXPECT_TRUE(refused(Op::kHistogram, [](Request& r) { r.options.range = {1, 1}; }, "low below"));
  EXPECT_TRUE(refused(Op::kMedian, [](Request& r) { r.output = Partial{}; }, "no partial state"));
  EXPECT_TRUE(refused(Op::kHistogram, [](Request& r) { r.output = Partial{}; }, "range is given"));
  EXPECT_TRUE(refused(Op::kSum, [](Request& r) { r.output = Store{}; }, "a name for each"));
  EXPECT_TRUE(refused(Op::kSum, [](Request& r) { r.output = Store{{"\n"}}; }, "'\\n' is not"));
  EXPECT_TRUE(refused(Op::kSum, [](Request& r) { r.a = Resident{""}; }, "not a name"));
  EXPECT_TRUE(refused(Op::kSum, [](Request& r) { r.a = ServerFile{"x"}; }, "element type"));
  EXPECT_TRUE(refused(
      Op::kSum, [&](Request& r) { r.where = Where{std::span(keys).first(5)}; },
      "filter values are [5]"));
  EXPECT_TRUE(Refused(Validate({.ops = {Op::kSum}, .a = open, .rows = Rows{-1}}), "from the end"));
  EXPECT_TRUE(Refused(Validate({.ops = {Op::kSum}, .a = Resident{"x", Shape{}}, .rows = Rows{}}),
                      "no axes"));
  const auto one = ArrayView(std::span(keys).first(1), {});
  const Request sliced = {.ops = {Op::kSum}, .a = six_, .rows = Rows{1}};
  EXPECT_TRUE(refused(Op::kSum, [&](Request& r) { (r = sliced).where = Where{one}; }, "no axes"));
  EXPECT_TRUE(
      refused(Op::kSum, [&](Request& r) { (r = sliced).grouping = ByKeys{one}; }, "no axes"));
  EXPECT_TRUE(Refused(
      Validate({.ops = {Op::kSum}, .a = six_, .grouping = ByKeys{keys}, .output = Partial{}}),
      "number of groups"));
}

TEST_F(QueriesTest, RowRangesSliceAsInPython) {
  ASSERT_TRUE(client_.PutArray("x", ArrayView(six_, {3, 2})).ok());
  const std::vector<std::pair<Rows, Doubles>> cases = {{{1}, {7, 11}},        {{0, -1}, {3, 7}},
                                                       {{-2, 2}, {7}},        {{2, 1}, {}},
                                                       {{-9, 9}, {3, 7, 11}}, {{5}, {}}};
  for (const auto& [rows, sums] : cases) {
    PieceSource source(DType::kF32, {3, 2}, BytesOf(six_), {});
    for (const Input& a : {Input(ArrayView(six_, {3, 2})), Input(source), Input(Resident{"x"})}) {
      EXPECT_EQ(Ask({.ops = {Op::kSum}, .a = a, .grouping = ByAxes{{1}}, .rows = rows}), sums);
    }
  }
}

TEST_F(QueriesTest, OnlyTheRowsOfARangeAreSent) {
  const auto values = Scattered<float>(1000000, 1000);
  Progress last;
  const Reply reply = client_
                          .Reduce({.ops = {Op::kSum}, .a = values, .rows = Rows{-2}},
                                  {.progress = [&](Progress now) { last = now; }})
                          .value();
  EXPECT_EQ(reply.Get<double>(Op::kSum).value(), values[999998] + values[999999]);
  EXPECT_EQ(last.done_bytes, 8);
  EXPECT_EQ(last.total_bytes, 8);
}

TEST_F(QueriesTest, KeysOutsideARowRangeDoNotCount) {
  const std::vector<float> values(300000, 1);
  Ints keys(300000, 1);
  keys[99999] = -1;
  keys[100000] = 0;
  keys[199999] = 2;
  keys[200000] = 9;
  PieceSource source(DType::kI64, {kUnknownLength}, BytesOf(keys), {.rewindable = true});
  for (const Input& input : {Input(keys), Input(source)}) {
    EXPECT_EQ(Ask({.ops = {Op::kSum},
                   .a = values,
                   .grouping = ByKeys{input},
                   .rows = Rows{100000, 200000}}),
              (Doubles{1, 99998, 1}));
  }
}

TEST_F(QueriesTest, FiltersHaveExactBoundsOfEitherType) {
  constexpr int64_t kLarge = int64_t{1} << 60;
  const Ints values = {0, -3, 2, kLarge, kLarge + 1, 3};
  const auto sum = [&](Bound min, Bound max) {
    return Ask({.ops = {Op::kSum}, .a = six_, .where = Where{values, min, max}}).at(0);
  };
  EXPECT_EQ(sum({}, {}), 20);
  EXPECT_EQ(sum(kLarge + 1, {}), 5);
  EXPECT_EQ(sum(3, kLarge), 10);
  EXPECT_EQ(sum(-0.5, 2.5), 4);
}

// The values, the filter and the keys have rows of three widths, each under or over a chunk.
TEST_F(QueriesTest, FiltersAndKeysStreamWithRowsOfAnyWidth) {
  for (const Shape& shape : {Shape{70001, 3, 2}, Shape{3, 200003, 2}, Shape{2, 3, 300007}}) {
    const auto values = Scattered<float>(shape[0] * shape[1] * shape[2], 1000);
    const auto filter = Scattered<uint8_t>(shape[0] * shape[1], 3);
    const auto keys = Scattered<int16_t>(shape[0], 2);
    const int64_t row = shape[1] * shape[2];
    Doubles expected(2 * row);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      if (filter[i / shape[2]] != 0) expected[keys[i / row] * row + i % row] += values[i];
    }
    PieceSource source(DType::kU8, {kUnknownLength, shape[1]}, BytesOf(filter), {});
    EXPECT_TRUE(Ask({.ops = {Op::kSum},
                     .a = ArrayView(values, shape),
                     .grouping = ByKeys{keys, 2},
                     .where = Where{source}}) == expected)
        << ToString(shape);
  }
}

TEST_F(QueriesTest, AFilterOfTheWrongLengthIsNamed) {
  const std::vector<uint8_t> ones(4, 1);
  PieceSource few(DType::kU8, {kUnknownLength}, BytesOf(ones), {});
  EXPECT_TRUE(Refused(client_.Reduce({.ops = {Op::kSum}, .a = six_, .where = Where{few}}).status(),
                      "the filter ends after 4 rows"));
}

TEST_F(QueriesTest, OrderStatisticsAddALastAxis) {
  const std::vector<Op> ops = {Op::kQuantile,       Op::kMedian,         Op::kHistogram,
                               Op::kHistogramEdges, Op::kHistogramBelow, Op::kHistogramAbove,
                               Op::kTopk,           Op::kArgtopk,        Op::kProd};
  PieceSource source(DType::kF32, {kUnknownLength, 3}, BytesOf(six_), {});
  for (const Input& a : {Input(ArrayView(six_, {2, 3})), Input(source)}) {
    const Options options = {.q = {0, 0.25, 1}, .k = 4, .bins = 2, .range = Range{2, 5}};
    const std::vector<Result> results =
        client_.Reduce({.ops = ops, .a = a, .grouping = ByAxes{{1}}, .options = options})
            .value()
            .results;
    EXPECT_EQ(results[0].shape(), (Shape{2, 3}));
    EXPECT_EQ(ValuesOf<double>(results[0]), (Doubles{1, 1.5, 3, 4, 4.5, 6}));
    EXPECT_EQ(ValuesOf<double>(results[1]), (Doubles{2, 5}));
    EXPECT_EQ(ValuesOf<int64_t>(results[2]), (Ints{2, 0, 0, 2}));
    EXPECT_EQ(ValuesOf<double>(results[3]), (Doubles{2, 3.5, 5}));
    EXPECT_EQ(ValuesOf<int64_t>(results[4]), (Ints{1, 0}));
    EXPECT_EQ(ValuesOf<int64_t>(results[5]), (Ints{0, 1}));
    EXPECT_EQ(results[6].As<double>(4).value(), 6);
    EXPECT_TRUE(results[6].is_null(3));
    EXPECT_EQ(ValuesOf<int64_t>(results[7]), (Ints{2, 1, 0, -1, 2, 1, 0, -1}));
    EXPECT_EQ(ValuesOf<double>(results[8]), (Doubles{6, 120}));
  }
}

TEST_F(QueriesTest, AWholeArrayMayHaveResultsTooLargeForAMessage) {
  const Reply reply =
      client_.Reduce({.ops = {Op::kHistogram}, .a = six_, .options = {.bins = 600000}}).value();
  EXPECT_EQ(reply.results[0].shape(), Shape{600000});
  EXPECT_EQ(std::ranges::count(reply.results[0].values<int64_t>(), 1), 6);
}

}  // namespace
}  // namespace warpfold::test
