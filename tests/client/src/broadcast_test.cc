// A `b` that is repeated along some axes, by every route.

#include <gtest/gtest.h>

#include <cstdint>
#include <set>
#include <thread>
#include <vector>

#include "tests/client/fake_server.h"
#include "tests/client/src/samples.h"
#include "tests/client/support.h"
#include "tests/server/test_server.h"
#include "warpfold/client.h"

namespace warpfold::test {
namespace {

// `b` written out to the shape `full`.
Doubles Expanded(const Doubles& b, const Shape& shape, const Shape& full) {
  Doubles values(ByteSize(DType::kU8, full).value());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    int64_t place = 0;
    int64_t stride = 1;
    int64_t rest = i;
    for (size_t axis = full.size(); axis-- > 0; rest /= full[axis]) {
      place += rest % full[axis] % shape[axis] * stride;
      stride *= shape[axis];
    }
    values[i] = b[place];
  }
  return values;
}

class BroadcastTest : public testing::Test {
 protected:
  Doubles Values(const Request& request) const {
    return ValuesOf<double>(client_.Reduce(request).value().results.at(0));
  }

  const Doubles six_ = {1, 2, 3, 4, 5, 6};
  const Doubles three_ = {1, 10, 100};
  const ArrayView matrix_ = {six_, {2, 3}};
  const ArrayView row_ = {three_, {1, 3}};
  TestServer server_;
  const Client client_ = Client::Connect(server_.address()).value();
};

TEST_F(BroadcastTest, MultipliesAMatrixAndAVectorOfEveryKind) {
  ASSERT_TRUE(client_.PutArray("m", matrix_).ok());
  ASSERT_TRUE(client_.PutArray("v", row_).ok());
  PieceSource open(DType::kF64, {kUnknownLength, 3}, BytesOf(six_), {.rewindable = true});
  PieceSource pulled(DType::kF64, {1, 3}, BytesOf(three_), {.rewindable = true});
  for (const Input& a : {Input(matrix_), Input(open), Input(Resident{"m"})}) {
    for (const Input& b : {Input(row_), Input(pulled), Input(Resident{"v"})}) {
      ASSERT_TRUE(open.Rewind() && pulled.Rewind());
      EXPECT_EQ(Values({.ops = {Op::kDot}, .a = a, .b = b, .grouping = ByAxes{{1}}}),
                Doubles({321, 654}));
    }
  }
}

TEST_F(BroadcastTest, WeighsAMean) {
  const Ints weights = {3, 1};
  EXPECT_EQ(Values({.ops = {Op::kWeightedMean},
                    .a = matrix_,
                    .b = ArrayView(weights, {2, 1}),
                    .grouping = ByAxes{{0}}}),
            Doubles({1.75, 2.75, 3.75}));
}

TEST_F(BroadcastTest, OneRowServesARowRangeAndABatch) {
  ASSERT_TRUE(client_.PutArray("m", matrix_).ok());
  const std::vector<Request> requests = {
      {.ops = {Op::kDot}, .a = matrix_, .b = row_, .rows = Rows{1}},
      {.ops = {Op::kDot}, .a = Resident{"m"}, .b = row_, .rows = Rows{-1}},
      {.ops = {Op::kDot},
       .a = matrix_,
       .b = ArrayView(std::span(three_).first(2), {2, 1}),
       .rows = Rows{1}},
      {.ops = {Op::kDot}, .a = matrix_, .b = row_, .rows = Rows{2}}};
  Doubles dots;
  for (const absl::StatusOr<Reply>& reply : client_.ReduceBatch(requests)) {
    dots.push_back(reply.value().Get<double>(Op::kDot).value());
  }
  EXPECT_EQ(dots, Doubles({654, 654, 150, 0}));
}

TEST_F(BroadcastTest, StreamsAndStripesGiveTheBitsOfAFullB) {
  const Shape full = {6, 2, 25000};
  const Doubles a = Rough(300000);
  const Ints offsets = {1, 3, 6};
  const Ints keys = {1, 0, 1, 1, 0, 1};
  const Client striping =
      Client::Connect(server_.address(), {.connections = 2, .min_stripe_bytes = 1000}).value();
  for (const Shape& shape : std::vector<Shape>{
           {1, 1, 1}, {1, 1, 25000}, {1, 2, 1}, {6, 1, 1}, {6, 2, 1}, {6, 1, 25000}}) {
    const auto b = Scattered<double>(shape[0] * shape[1] * shape[2] + 1, 97);
    const Doubles expanded = Expanded({b.begin() + 1, b.end()}, shape, full);
    for (const Grouping& grouping : {Grouping(), Grouping(ByAxes{{2}}),
                                     Grouping(ByOffsets{offsets}), Grouping(ByKeys{keys})}) {
      SCOPED_TRACE(ToString(shape) + " by " + std::to_string(grouping.index()));
      Request request = {.ops = {Op::kDot, Op::kArgmaxAbsDiff},
                         .a = ArrayView(a, full),
                         .b = ArrayView(expanded, full),
                         .grouping = grouping};
      const absl::StatusOr<Reply> expected = client_.Reduce(request);
      request.b = ArrayView(std::span(b).subspan(1), shape);
      EXPECT_TRUE(SameResults(client_.Reduce(request), expected));
      Progress last;
      std::set<std::thread::id> threads;
      const auto watch = [&](const Progress& now) {
        last = now;
        threads.insert(std::this_thread::get_id());
      };
      EXPECT_TRUE(SameResults(striping.Reduce(request, {.progress = watch}), expected));
      EXPECT_EQ(last.done_bytes, last.total_bytes);
      // Offsets and keys give too many results for stripes.
      if (grouping.index() < 2) {
        EXPECT_EQ(threads.size(), 2U);
      }
    }
  }
}

TEST_F(BroadcastTest, ALargeBMeetsAResidentArrayOfEitherShape) {
  const Doubles ones(400000, 1);
  const ArrayView b = {std::span(ones).first(200000), {200000, 1}};
  ASSERT_TRUE(client_.PutArray("alike", b).ok());
  ASSERT_TRUE(client_.PutArray("wider", ArrayView(ones, {200000, 2})).ok());
  EXPECT_EQ(Values({.ops = {Op::kDot}, .a = Resident{"alike"}, .b = b}), Doubles{200000});
  EXPECT_EQ(Values({.ops = {Op::kDot}, .a = Resident{"wider"}, .b = b}), Doubles{400000});
  EXPECT_TRUE(Fails(client_.Reduce({.ops = {Op::kDot}, .a = Resident{"gone"}, .b = b}).status(),
                    absl::StatusCode::kNotFound, "gone"));
}

TEST_F(BroadcastTest, ARetrySendsBAgain) {
  const FakeServer fake({.on_call = [](int call) {
    return call == 0 ? absl::UnavailableError("busy") : absl::OkStatus();
  }});
  const std::vector<uint8_t> ones(4 << 20, 1);
  PieceSource b(DType::kU8, {1, 2 << 20}, BytesOf(ones).first(2 << 20), {.rewindable = true});
  const Request request = {.ops = {Op::kDot}, .a = ArrayView(ones, {2, 2 << 20}), .b = b};
  // The fake sums the bytes that it gets.
  const Reply reply = Client::Connect(fake.address()).value().Reduce(request).value();
  EXPECT_EQ(reply.Get<double>(Op::kDot).value(), 6 << 20);
  EXPECT_EQ(fake.Calls().size(), 2U);
}

TEST_F(BroadcastTest, RefusesWhatCannotBeRepeated) {
  const auto dot = [this](const Input& a, const Input& b) {
    return client_.Reduce({.ops = {Op::kDot}, .a = a, .b = b}).status();
  };
  EXPECT_TRUE(Refused(dot(matrix_, three_), "b needs as many axes as a"));
  EXPECT_TRUE(Refused(dot(row_, matrix_), "a is [1, 3] and b is [2, 3]"));
  PieceSource open(DType::kF64, {kUnknownLength, 1}, BytesOf(three_), {});
  EXPECT_TRUE(Refused(dot(matrix_, open), "its length cannot be open"));
  PieceSource a(DType::kF64, {kUnknownLength, 3}, BytesOf(six_), {});
  PieceSource too_long(DType::kF64, {1, 3}, BytesOf(six_), {});
  EXPECT_TRUE(Refused(dot(a, too_long), "needs 24 bytes, but the data has more"));
}

}  // namespace
}  // namespace warpfold::test
