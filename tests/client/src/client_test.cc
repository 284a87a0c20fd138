// The library against a real server.

#include "warpfold/client.h"

#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <numeric>
#include <thread>
#include <type_traits>

#include "absl/strings/ascii.h"
#include "kernels/reducers/plan.h"
#include "tests/client/support.h"
#include "tests/server/test_server.h"
#include "warpfold/v1/reduction.pb.h"

namespace warpfold::test {
namespace {

static_assert(std::is_convertible_v<std::span<const float>, Input>);
static_assert(std::is_convertible_v<std::vector<int>&, Input>);
static_assert(!std::is_convertible_v<std::vector<int>, Input>, "a temporary would dangle");
static_assert(!std::is_convertible_v<std::string&, Input>);

// 1, 2, ..., count.
template <typename T>
std::vector<T> Ramp(size_t count) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), 1);
  return values;
}

double RampSum(size_t count) { return 0.5 * count * (count + 1); }

class ClientTest : public testing::Test {
 protected:
  TestServer server_;
  const Client client_ = Client::Connect(server_.address()).value();
};

TEST(NamesTest, AgreeWithTheWireApi) {
  const auto upper = [](std::string_view name) { return absl::AsciiStrToUpper(std::string(name)); };
  EXPECT_EQ(std::ssize(AllOps()), v1::Operation_descriptor()->value_count() - 1);
  for (const Op op : AllOps()) {
    EXPECT_EQ(v1::Operation_Name(static_cast<v1::Operation>(op)), "OPERATION_" + upper(Name(op)));
    EXPECT_EQ(ParseOp(Name(op)).value(), op);
  }
  for (int number = 1; number <= v1::DataType_MAX; ++number) {
    const auto dtype = static_cast<DType>(number);
    EXPECT_EQ(v1::DataType_Name(static_cast<v1::DataType>(number)),
              "DATA_TYPE_" + upper(Name(dtype)));
    EXPECT_EQ(ParseDType(Name(dtype)).value(), dtype);
  }
}

TEST(NamesTest, SuggestACloseOperation) {
  EXPECT_TRUE(Refused(ParseOp("smu").status(), "did you mean 'sum'?"));
  EXPECT_TRUE(Refused(ParseOp("MEAN").status(), "did you mean 'mean'?"));
  EXPECT_TRUE(Refused(ParseOp("max-abs-diff").status(), "did you mean 'max_abs_diff'?"));
  EXPECT_TRUE(Refused(ParseOp("total").status(), "choose from count, nan_count"));
}

TEST(ValidateTest, NamesTheFault) {
  const std::vector<float> six(6);
  const auto check = [](const Request& request) { return Validate(request); };
  EXPECT_TRUE(Refused(check({.a = six}), "no operation"));
  EXPECT_TRUE(Refused(check({.ops = {Op::kDot}, .a = six}), "dot needs two arrays"));
  EXPECT_TRUE(Refused(check({.ops = {Op::kSum}, .a = ArrayView(six, {7})}), "needs 28 bytes"));
  EXPECT_TRUE(Refused(check({.ops = {Op::kSum}, .a = ArrayView(six, {-1})}), "negative"));
  EXPECT_TRUE(Refused(check({.ops = {Op::kSum}, .a = ArrayView(six, {1L << 40, 1L << 40})}),
                      "overflows 2^63 bytes"));
  EXPECT_TRUE(Refused(check({.ops = {Op::kDot}, .a = six, .b = ArrayView(six, {2, 3})}),
                      "a is [6] and b is [2, 3]"));
  EXPECT_TRUE(Refused(check({.ops = {Op::kVar}, .a = six, .options = {.ddof = -1}}), "ddof"));
  EXPECT_TRUE(Refused(check({.ops = {Op::kSum}, .a = six, .options = {.rtol = NAN}}), "rtol"));
  PieceSource source(DType::kF32, {6}, BytesOf(six), {});
  EXPECT_TRUE(Refused(check({.ops = {Op::kDot}, .a = source, .b = source}), "both inputs"));
}

TEST_F(ClientTest, SumsExactly) {
  const std::vector<float> values = {1e30F, 1.5F, -1e30F};
  EXPECT_EQ(client_.Sum(std::span<const float>(values)).value(), 1.5);
  const std::vector<int64_t> large(4, int64_t{1} << 62);
  EXPECT_EQ(client_.Sum(large).value(), 0x1p64);
}

TEST_F(ClientTest, SumsAtEverySizeAroundAMessage) {
  for (const size_t count : {0, 1, 511, 512, 262143, 262144, 262145, 524288, 1300001}) {
    const auto values = Ramp<float>(count);
    PieceSource known(DType::kF32, {std::ssize(values)}, BytesOf(values), {});
    PieceSource unknown(DType::kF32, {kUnknownLength}, BytesOf(values), {});
    for (const Input& input : {Input(values), Input(known), Input(unknown)}) {
      EXPECT_EQ(client_.Sum(input).value(), RampSum(count)) << count;
    }
  }
}

TEST_F(ClientTest, ResultsHaveTypes) {
  const std::vector<uint8_t> values = {3, 9, 0, 4};
  const Reply reply =
      client_.Reduce({.ops = {Op::kSum, Op::kMean, Op::kArgmax, Op::kAll}, .a = values}).value();
  EXPECT_EQ(reply.Get<uint64_t>(Op::kSum).value(), 16U);
  EXPECT_EQ(reply.Get<double>(Op::kMean).value(), 4.0);
  EXPECT_EQ(reply.Get<int64_t>(Op::kArgmax).value(), 1);
  EXPECT_EQ(reply.results[3].value(), Value(false));
  EXPECT_EQ(reply.results[1].shape(), Shape{});
  EXPECT_EQ(reply.results[1].values<double>()[0], 4.0);
  EXPECT_TRUE(reply.results[1].values<int64_t>().empty());
  EXPECT_EQ(reply.execution.backend, "cpu");
  EXPECT_TRUE(Fails(reply.Get<double>(Op::kSum).status(), absl::StatusCode::kFailedPrecondition,
                    "sum is u64, not f64"));
  EXPECT_TRUE(Fails(reply.Get<double>(Op::kMin).status(), absl::StatusCode::kNotFound, "min"));
  EXPECT_TRUE(Fails(reply.results[1].As<double>(1).status(), absl::StatusCode::kOutOfRange));
}

TEST_F(ClientTest, GetDoesNotTakeOneValueForMany) {
  const auto values = Ramp<float>(4);
  const auto sum_by = [&](int64_t block) {
    const Request request = {.ops = {Op::kSum}, .a = values, .grouping = ByBlock{block}};
    return client_.Reduce(request).value().Get<double>(Op::kSum);
  };
  EXPECT_EQ(sum_by(4).value(), 10.0);
  EXPECT_TRUE(Fails(sum_by(2).status(), absl::StatusCode::kFailedPrecondition,
                    "sum has shape [2], not one value"));
}

TEST_F(ClientTest, ResultsCanBeNull) {
  const Reply reply = client_.Reduce({.ops = {Op::kMean}, .a = std::span<double>()}).value();
  EXPECT_TRUE(reply.results[0].is_null());
  EXPECT_EQ(reply.results[0].value(), Value());
  EXPECT_TRUE(Fails(reply.Get<double>(Op::kMean).status(), absl::StatusCode::kFailedPrecondition,
                    "mean is null"));
}

TEST_F(ClientTest, KeepsTwoInputsOfDifferentTypesInStep) {
  for (const size_t count : {100, 700001}) {
    auto a = Ramp<double>(count);
    const auto b = Ramp<int32_t>(count);
    a[count - 2] += 3;
    PieceSource source(DType::kI32, {kUnknownLength}, BytesOf(b), {});
    for (const Input& input : {Input(b), Input(source)}) {
      const Reply reply =
          client_.Reduce({.ops = {Op::kSse, Op::kArgmaxAbsDiff}, .a = a, .b = input}).value();
      EXPECT_EQ(reply.Get<double>(Op::kSse).value(), 9.0);
      EXPECT_EQ(reply.Get<int64_t>(Op::kArgmaxAbsDiff).value(), std::ssize(a) - 2);
    }
  }
}

TEST_F(ClientTest, RefusesASourceOfTheWrongLength) {
  for (const int64_t count : {10, 600000}) {
    const auto values = Ramp<float>(count);
    PieceSource too_short(DType::kF32, {count + 1}, BytesOf(values), {});
    EXPECT_TRUE(Refused(client_.Sum(too_short).status(), "has " + std::to_string(4 * count)));
    PieceSource too_long(DType::kF32, {count - 1}, BytesOf(values), {});
    EXPECT_TRUE(Refused(client_.Sum(too_long).status(), "has more"));
    PieceSource ragged(DType::kF32, {kUnknownLength, 7}, BytesOf(values), {});
    EXPECT_TRUE(Refused(client_.Sum(ragged).status(), "not a multiple of the 28"));
    PieceSource shorter(DType::kF32, {kUnknownLength}, BytesOf(values).subspan(4), {});
    EXPECT_TRUE(Refused(client_.Reduce({.ops = {Op::kDot}, .a = values, .b = shorter}).status(),
                        "second ends after " + std::to_string(count - 1)));
  }
}

TEST_F(ClientTest, PassesOnTheServersRefusal) {
  for (const size_t count : {20, 3000000}) {
    auto values = Ramp<float>(count);
    values[17] = NAN;
    const Request request = {.ops = {Op::kSum}, .a = values, .options = {.nan = NanPolicy::kError}};
    EXPECT_TRUE(Refused(client_.Reduce(request).status(), "17"));
  }
}

TEST_F(ClientTest, EachRequestOfABatchHasItsOwnOutcome) {
  const auto values = Ramp<float>(400000);
  const std::vector<int64_t> overflowing(2, int64_t{1} << 62);
  PieceSource source(DType::kF32, {2}, BytesOf(values).first(8), {});
  std::vector<Request> requests = {{.ops = {Op::kSum}, .a = overflowing},
                                   {.ops = {Op::kDot}, .a = values},
                                   {.ops = {Op::kSum}, .a = values},
                                   {.ops = {Op::kSum}, .a = source}};
  for (size_t i = requests.size(); i < 5000; ++i) {
    requests.push_back({.ops = {Op::kSum}, .a = std::span(values).first(i % 700)});
  }
  const BatchReply replies = client_.ReduceBatch(requests);
  ASSERT_EQ(replies.size(), requests.size());
  EXPECT_TRUE(Fails(replies[0].status(), absl::StatusCode::kOutOfRange, "sum"));
  EXPECT_TRUE(Refused(replies[1].status(), "two arrays"));
  for (size_t i = 2; i < replies.size(); ++i) {
    const size_t count = i == 2 ? values.size() : i == 3 ? 2 : i % 700;
    ASSERT_EQ(replies[i].value().Get<double>(Op::kSum).value(), RampSum(count)) << i;
  }
  EXPECT_TRUE(client_.ReduceBatch({}).empty());
}

TEST(BatchLimitTest, ABatchKeepsToAServersLowerLimit) {
  const TestServer server({.limits = {.max_batch_requests = 7}});
  const Client client = Client::Connect(server.address()).value();
  const auto values = Ramp<float>(50);
  std::vector<Request> requests;
  requests.reserve(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    requests.push_back({.ops = {Op::kSum}, .a = std::span(values).first(i)});
  }
  for (int round = 0; round < 2; ++round) {
    const BatchReply replies = client.ReduceBatch(requests);
    for (size_t i = 0; i < values.size(); ++i) {
      EXPECT_EQ(replies[i].value().Get<double>(Op::kSum).value(), RampSum(i));
    }
  }
}

TEST_F(ClientTest, ServesManyThreadsAndFuturesAtOnce) {
  const auto values = Ramp<double>(200000);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      PieceSource source(DType::kF64, {kUnknownLength}, BytesOf(values), {});
      auto pulled = client_.ReduceAsync({.ops = {Op::kSum}, .a = source});
      auto batch = client_.ReduceBatchAsync({{.ops = {Op::kSum}, .a = values}});
      std::vector<std::future<absl::StatusOr<Reply>>> small(50);
      for (size_t i = 0; i < small.size(); ++i) {
        small[i] = client_.ReduceAsync({.ops = {Op::kSum}, .a = std::span(values).first(i)});
      }
      EXPECT_EQ(client_.Sum(values).value(), RampSum(values.size()));
      for (size_t i = 0; i < small.size(); ++i) {
        EXPECT_EQ(small[i].get().value().Get<double>(Op::kSum).value(), RampSum(i));
      }
      EXPECT_EQ(pulled.get().value().Get<double>(Op::kSum).value(), RampSum(values.size()));
      EXPECT_EQ(batch.get()[0].value().Get<double>(Op::kSum).value(), RampSum(values.size()));
    });
  }
}

TEST_F(ClientTest, DestructionWaitsForCallsThatCallbacksStart) {
  const auto values = Ramp<float>(10);
  std::atomic<int> answers = 0;
  std::function<void(absl::StatusOr<Reply>)> again;
  {
    const Client client = Client::Connect(server_.address()).value();
    again = [&](const absl::StatusOr<Reply>& reply) {
      if (reply.ok() && ++answers < 50) client.ReduceAsync({{Op::kSum}, values}, {}, again);
    };
    client.ReduceAsync({{Op::kSum}, values}, {}, again);
  }
  EXPECT_EQ(answers, 50);
}

TEST_F(ClientTest, DescribesTheServer) {
  const ServerInfo info = client_.GetServerInfo().value();
  EXPECT_EQ(info.backend, "cpu");
  EXPECT_TRUE(std::ranges::equal(info.ops, AllOps()));
  EXPECT_EQ(info.limits.max_batch_requests, 4096);
  EXPECT_EQ(client_.CheckHealth(), absl::OkStatus());
}

}  // namespace
}  // namespace warpfold::test
