// Results of f32, bf16 and f16, by every route.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "client/src/wire/encoding.h"
#include "tests/client/fake_server.h"
#include "tests/client/src/samples.h"
#include "tests/client/support.h"
#include "tests/server/test_server.h"
#include "warpfold/client.h"

namespace warpfold::test {
namespace {

using absl::StatusCode;
using Halves = std::vector<uint16_t>;

// The f32 just above 1. By way of a double, the sum below would round to 1.
constexpr float kAboveOne = 0x1.000002p0F;

class ResultDtypeTest : public testing::Test {
 protected:
  static Request SumAs(DType dtype, Input a) {
    return {.ops = {Op::kSum}, .a = std::move(a), .options = {.result_dtype = dtype}};
  }

  const Doubles terms_ = {1, 0x1p-24, 0x1p-80};
  TestServer server_;
  const Client client_ = Client::Connect(server_.address()).value();
};

TEST_F(ResultDtypeTest, AnF32ReadsAsFloatOrDouble) {
  Result sum = client_.Reduce(SumAs(DType::kF32, terms_)).value().results.at(0);
  EXPECT_EQ(sum.dtype(), DType::kF32);
  EXPECT_EQ(sum.As<float>().value(), kAboveOne);
  EXPECT_EQ(sum.As<double>().value(), 0x1.000002p0);
  EXPECT_EQ(sum.value(), Value(0x1.000002p0));
  EXPECT_EQ(ValuesOf<float>(sum), std::vector{kAboveOne});
  EXPECT_EQ(ValuesOf<double>(sum), Doubles{0x1.000002p0});
  EXPECT_TRUE(SameBits(sum.view(), ArrayView(std::span(&kAboveOne, 1), {})));
  EXPECT_TRUE(Fails(sum.As<int64_t>().status(), StatusCode::kFailedPrecondition, "f32, not i64"));
  EXPECT_EQ(std::move(sum).TakeValues<float>(), std::vector{kAboveOne});
}

TEST_F(ResultDtypeTest, AnF64DoesNotReadAsFloat) {
  const Result sum = client_.Reduce(SumAs(DType::kF64, terms_)).value().results.at(0);
  EXPECT_TRUE(Fails(sum.As<float>().status(), StatusCode::kFailedPrecondition, "f64, not f32"));
  EXPECT_TRUE(sum.values<float>().empty());
}

TEST_F(ResultDtypeTest, HalvesArePackedInTheirOwnType) {
  const Doubles values = {1, -2.5, 0x1p-24, 0x1p-14, 65504, 1e5, -1e300, NAN, 0x1p-133, -0x1p-200};
  const std::vector<std::pair<DType, Halves>> cases = {
      {DType::kF16, {0x3c00, 0xc100, 1, 0x400, 0x7bff, 0x7c00, 0xfc00, 0x7e00, 0, 0x8000}},
      {DType::kBF16, {0x3f80, 0xc020, 0x3380, 0x3880, 0x4780, 0x47c3, 0xff80, 0x7fc0, 1, 0x8000}}};
  for (const auto& [dtype, bits] : cases) {
    Request request = SumAs(dtype, values);
    request.grouping = ByBlock{1};
    const Result sums = client_.Reduce(request).value().results.at(0);
    EXPECT_TRUE(SameBits(sums.view(), ArrayView(dtype, {10}, BytesOf(bits)))) << Name(dtype);
    EXPECT_EQ(sums.As<float>(1).value(), -2.5F);
    EXPECT_EQ(sums.As<double>(2).value(), 0x1p-24);
  }
}

TEST_F(ResultDtypeTest, NullsAndIntegersStayAsTheyAre) {
  const Reply reply = client_
                          .Reduce({.ops = {Op::kMax, Op::kCount},
                                   .a = std::span<double>(),
                                   .options = {.result_dtype = DType::kF32}})
                          .value();
  EXPECT_EQ(reply.results[0].CheckPlain(), absl::OkStatus());
  EXPECT_EQ(std::bit_cast<uint32_t>(ValuesOf<float>(reply.results[0]).at(0)), 0x7fc00000U);
  EXPECT_TRUE(Fails(reply.Get<float>(Op::kMax).status(), StatusCode::kFailedPrecondition, "null"));
  EXPECT_EQ(reply.Get<int64_t>(Op::kCount).value(), 0);
}

TEST_F(ResultDtypeTest, StreamsStripesBatchesAndMergesRoundOnce) {
  Doubles spread(300000);
  spread[0] = terms_[0];
  spread[150000] = terms_[1];
  spread.back() = terms_[2];
  const Request request = SumAs(DType::kF32, spread);
  const Client striping =
      Client::Connect(server_.address(), {.connections = 3, .min_stripe_bytes = 1000}).value();
  std::vector<State> states;
  for (const int64_t start : {0, 1, 2}) {
    Request part = SumAs(DType::kF32, std::span(terms_).subspan(start, 1));
    part.output = Partial{Shape{3}, {start}};
    states.push_back(client_.Reduce(part).value().state);
  }
  const BatchReply batch = client_.ReduceBatch(std::vector{SumAs(DType::kF32, terms_)});
  for (const absl::StatusOr<Reply>& reply :
       {client_.Reduce(request), striping.Reduce(request), client_.Merge(states), batch.at(0)}) {
    EXPECT_EQ(reply.value().results.at(0).dtype(), DType::kF32);
    EXPECT_EQ(reply.value().Get<float>(Op::kSum).value(), kAboveOne);
  }
}

TEST_F(ResultDtypeTest, AStoredResultHasTheType) {
  Request request = SumAs(DType::kF32, terms_);
  request.output = Store{{"sum"}};
  ASSERT_EQ(client_.Reduce(request).status(), absl::OkStatus());
  const Array stored = client_.GetArray("sum").value();
  EXPECT_TRUE(SameBits(stored.view(), ArrayView(std::span(&kAboveOne, 1), {})));
}

// A server from before the option would refuse its field.
TEST_F(ResultDtypeTest, TheDefaultIsNotSent) {
  const auto size = [&](DType dtype) {
    return internal::EncodedRequest(SumAs(dtype, terms_), {},
                                    internal::EncodedRequest::Data::kInline)
        .field_size();
  };
  EXPECT_LT(size(DType::kF64), size(DType::kF32));
}

TEST_F(ResultDtypeTest, RefusesOtherTypesAndAServerThatIgnoresIt) {
  EXPECT_TRUE(Refused(Validate(SumAs(DType::kI32, terms_)), "must be f64, f32, bf16 or f16"));
  const FakeServer old({});
  const Client client = Client::Connect(old.address()).value();
  EXPECT_TRUE(Fails(client.Reduce(SumAs(DType::kF32, terms_)).status(), StatusCode::kUnimplemented,
                    "result_dtype"));
}

}  // namespace
}  // namespace warpfold::test
