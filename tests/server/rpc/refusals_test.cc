// Bad input: each cause is named, and the server goes on serving.

#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "server/engine/inputs/shape.h"
#include "server/rpc/codec.h"
#include "server/rpc/service.h"
#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

using RefusalsTest = ServiceTest;
WARPFOLD_ON_EACH_BACKEND(RefusalsTest);

constexpr grpc::StatusCode kInvalid = grpc::StatusCode::INVALID_ARGUMENT;
constexpr grpc::StatusCode kExhausted = grpc::StatusCode::RESOURCE_EXHAUSTED;

v1::ReduceRequest Sum(const std::string& rest) {
  return Request("operations: OPERATION_SUM " + rest);
}

v1::ReduceRequest ThreeWithShape(const std::string& dims) {
  return Sum("a { ints { values: [1, 2, 3] } shape { dims: [" + dims + "] } }");
}

v1::ReduceRequest OfRank(int rank) {
  v1::ReduceRequest request = SumOf({7});
  for (int i = 0; i < rank; ++i) request.mutable_a()->mutable_shape()->add_dims(1);
  return request;
}

// Streamed i16 with these axes.
std::string Streamed(const std::string& dims) {
  return "{ dtype: DATA_TYPE_I16 streamed {} shape { dims: [" + dims + "] } }";
}

std::string Elements(size_t count) { return Pack(std::vector<int16_t>(count)); }

TEST_P(RefusalsTest, BadRequestsFailTheSameWayInEveryCall) {
  const std::string one = "a { ints { values: 1 } }";
  const std::vector<std::pair<v1::ReduceRequest, std::string>> cases = {
      {Request(one), "no operation"},
      {Request("operations: 0 " + one), "unknown operation 0"},
      {Request("operations: 999 " + one), "unknown operation 999"},
      {Request("operations: OPERATION_DOT " + one), "dot needs two arrays"},
      {Sum(""), "input a is missing"},
      {Sum(one + "b { dtype: DATA_TYPE_I8 }"), "input b is missing"},
      {Sum("a { data: 'x' }"), "input a has no dtype"},
      {Sum("a { streamed {} }"), "input a has no dtype"},
      {Sum("a { dtype: 99 data: 'x' }"), "unknown dtype 99"},
      {Sum("a { dtype: DATA_TYPE_F32 floats {} }"), "f32, but its list of numbers is always f64"},
      {Sum("a { dtype: DATA_TYPE_F64 ints {} }"), "f64, but its list of numbers is always i64"},
      {Sum("a { dtype: DATA_TYPE_F32 data: '12345' }"), "5 bytes, which is not a whole number"},
      {ThreeWithShape("2, 2"), "3 elements, but shape [2, 2] needs 4"},
      {ThreeWithShape("2"), "3 elements, but shape [2] needs 2"},
      {ThreeWithShape(""), "3 elements, but shape [] needs 1"},
      {ThreeWithShape("-1, 2"), "3 elements, but shape [-1, 2] needs a multiple of 2"},
      {ThreeWithShape("-1, 0"), "empty rows cannot be counted"},
      {ThreeWithShape("3, -1"), "no axis may be negative"},
      {ThreeWithShape("-3"), "no axis may be negative"},
      {ThreeWithShape("4294967296, 4294967296"), "overflows"},
      {ThreeWithShape("0, 4294967296, 4294967296"), "overflows"},
      {ThreeWithShape("2305843009213693955"), "overflows"},  // Its bytes wrap round to 24.
      {OfRank(core::kMaxRank + 1), "33 axes; the limit is 32"},
      {Sum(one + "b { ints { values: [1, 2] } }"), "a is [1] and b is [2]"},
      {Sum(one + "b { ints { values: 1 } shape { dims: [1, 1] } }"), "a is [1] and b is [1, 1]"},
      {Sum(one + "options { nan_policy: 9 }"), "unknown NaN policy 9"},
      {Sum(one + "options { ddof: -1 }"), "ddof"},
      {Sum(one + "options { rtol: -1 }"), "rtol"},
      {Sum(one + "options { atol: nan }"), "atol"},
      {Request("operations: OPERATION_QUANTILE " + one), "q"},
      {Request("operations: OPERATION_HISTOGRAM options { bins: 0 }" + one), "bins"},
      {Sum("a { resident: 'a b' }"), "may have only ASCII letters"},
      {Sum(one + "where {}"), "input where is missing"},
      {Sum(one + "where { values { ints { values: [1, 1] } } }"), "filter values must be shaped"},
      {Sum("a { ints { values: 1 } shape {} } rows {}"), "a row range needs an axis"},
      {Sum(one + "store {}"), "a name for each operation: there are 0 for 1"},
      {Sum(one + "operations: OPERATION_MIN store { names: ['x', 'x'] }"), "have the name 'x'"},
      {Sum(one + "store { names: 'x' ttl_seconds: -1 }"), "time to live"},
      {Request("operations: OPERATION_MEDIAN partial {}" + one), "median has no partial state"},
      {Request("operations: OPERATION_HISTOGRAM partial {}" + one), "only if its range is given"},
      {Sum(one + "partial {} grouping { keys { keys { ints { values: 0 } } } }"), "needs `groups`"},
      {Sum(one + "partial { global_shape { dims: 1 } origin: 1 }"), "outside the global shape"},
      {Sum("a { floats { values: [1, nan] } } options { nan_policy: NAN_POLICY_ERROR }"),
       "NaN at position 1"},
  };
  for (const auto& [request, cause] : cases) {
    EXPECT_TRUE(Failed(caller().Reduce(request).status, kInvalid, cause));
    EXPECT_TRUE(Failed(caller().Stream({Header(request)}).status, kInvalid, cause));
    const std::vector<Reply> batch = caller().Batch({SumOf({1}), request, SumOf({2})});
    ASSERT_EQ(batch.size(), 3) << cause;
    EXPECT_EQ(batch[0].value(), 1);
    EXPECT_TRUE(Failed(batch[1].status, kInvalid, cause));
    EXPECT_EQ(batch[2].value(), 2);
  }
  EXPECT_EQ(caller().Reduce(OfRank(core::kMaxRank)).value(), 7);
}

// As a later version would send it.
template <class Message>
void AddNewField(Message& message) {
  message.GetReflection()->MutableUnknownFields(&message)->AddVarint(99, 1);
}

TEST_P(RefusalsTest, UnknownFieldsAreRefusedAtEveryDepth) {
  const v1::ReduceRequest plain = Sum("a { dtype: DATA_TYPE_U8 data: 'x' shape { dims: 1 } }");
  std::vector<std::pair<v1::ReduceRequest, std::string>> cases = {
      {plain, "ReduceRequest"}, {plain, "Options"}, {plain, "Shape"}};
  AddNewField(cases[0].first);
  AddNewField(*cases[1].first.mutable_options());
  AddNewField(*cases[2].first.mutable_a()->mutable_shape());
  for (const auto& [request, type] : cases) {
    const std::string cause = type + " has the unknown field 99";
    EXPECT_TRUE(Failed(caller().Reduce(request).status, kInvalid, cause));
    EXPECT_TRUE(Failed(caller().Stream({Header(request)}).status, kInvalid, cause));
    // Repeats take another way through the server.
    for (const v1::ReduceRequest& first : {SumOf({1}), plain}) {
      const std::vector<Reply> batch = caller().Batch({first, plain, request, request});
      ASSERT_EQ(batch.size(), 4);
      EXPECT_TRUE(batch[1].status.ok());
      EXPECT_TRUE(Failed(batch[2].status, kInvalid, cause));
      EXPECT_TRUE(Failed(batch[3].status, kInvalid, cause));
    }
  }
  v1::ReduceStreamRequest chunk = Chunk(Pack<double>({1}));
  AddNewField(*chunk.mutable_chunk());
  EXPECT_TRUE(
      Failed(caller().Stream({SumHeader(), chunk}).status, kInvalid, "Chunk has the unknown"));

  v1::DeleteArrayRequest removal;
  AddNewField(removal);
  EXPECT_TRUE(Failed(
      caller().Raw("/warpfold.v1.ReductionService/DeleteArray", {removal.SerializeAsString()}),
      kInvalid, "unknown field 99"));
}

TEST_P(RefusalsTest, OnlyTheRequestsBeyondABatchsReplyFail) {
  v1::ReduceRequest request = SumOf({1});
  while (request.operations_size() < 32) request.add_operations(v1::OPERATION_SUM);
  EXPECT_EQ(caller().Batch(std::vector(4096, request)).at(4095).value(), 1);

  while (request.operations_size() < rpc::kMaxOperations) request.add_operations(v1::OPERATION_SUM);
  const std::vector<Reply> batch = caller().Batch(std::vector(4096, request));
  ASSERT_EQ(batch.size(), 4096);
  EXPECT_EQ(batch.front().value(), 1);
  EXPECT_TRUE(Failed(batch.back().status, kExhausted, "the reply has room for"));
}

TEST_P(RefusalsTest, StreamedInputNeedsAStream) {
  EXPECT_TRUE(Failed(caller().Reduce(SumHeader().header()).status, kInvalid, "streaming call"));
}

TEST_P(RefusalsTest, BadStreams) {
  const auto header = [](const std::string& rest) { return Header(Sum(rest)); };
  const auto six = header("a " + Streamed("2, 3"));
  const auto pair = header("a " + Streamed("-1") + "b " + Streamed("-1"));
  const auto mixed = header("a { ints { values: [1, 2] } } b " + Streamed("-1"));
  const std::vector<std::pair<Parts, std::string>> cases = {
      {{}, "ended before its header"},
      {{Chunk(Elements(1))}, "first message must be a header"},
      {{six, six}, "second header"},
      {{six, Chunk(Elements(1)), six}, "second header"},
      {{six, Chunk(Elements(1)), {}}, "neither a header nor a chunk"},
      {{six}, "ended early: it had 0 elements, but shape [2, 3] needs 6"},
      {{six, Chunk(Elements(2)), Chunk(Elements(3))}, "ended early: it had 5 elements"},
      {{six, Chunk(Elements(6)), Chunk(Elements(1))}, "runs long: it has reached 7 elements"},
      {{six, Chunk("123")}, "3 bytes, which is not a whole number of i16"},
      {{six, Chunk(Elements(6), Elements(6))}, "input b has 12 bytes, but the header"},
      {{header("a " + Streamed("-1, 3")), Chunk(Elements(4))}, "needs a multiple of 3"},
      {{header("a " + Streamed("-1, 3") + "b " + Streamed("-1, 2"))}, "shapes differ"},
      {{header("a " + Streamed("") + "b " + Streamed("-1"))}, "shapes differ"},
      {{header("a " + Streamed("2") + "b " + Streamed("3"))}, "shapes differ"},
      {{pair, Chunk(Elements(2), Elements(1))}, "2 elements of a but 1 of b"},
      {{pair, Chunk(Elements(1), "1")}, "input b has 1 bytes"},
      {{mixed, Chunk("", Elements(3))}, "runs long"},
      {{mixed, Chunk("", Elements(1))}, "ended early"},
      {{mixed, Chunk(Elements(2), Elements(2))}, "input a has 4 bytes, but the header"},
      {{Header(SumOf({1})), Chunk(Elements(4))}, "input a has 8 bytes, but the header"},
  };
  for (const auto& [parts, cause] : cases) {
    EXPECT_TRUE(Failed(caller().Stream(parts).status, kInvalid, cause));
  }
}

TEST_P(RefusalsTest, ReusedBuffersLendNothingToLaterMessages) {
  Parts parts = {Header(Sum("a " + Streamed("-1") + "b " + Streamed("-1")))};
  parts.resize(50, Chunk(Elements(1), Elements(1)));
  parts.push_back(Chunk(Elements(1)));
  EXPECT_TRUE(Failed(caller().Stream(parts).status, kInvalid, "1 elements of a but 0 of b"));
  parts.back().Clear();
  EXPECT_TRUE(Failed(caller().Stream(parts).status, kInvalid, "neither a header nor a chunk"));
}

TEST_P(RefusalsTest, NanFailsAStreamThatIsStillOpen) {
  v1::ReduceStreamRequest header = SumHeader();
  header.mutable_header()->mutable_options()->set_nan_policy(v1::NAN_POLICY_ERROR);
  grpc::ClientContext context;
  const auto stream = caller().stub().ReduceStream(&context);
  for (const auto& part : {header, Chunk(Pack<double>({1, 2})), Chunk(Pack<double>({3, NAN}))}) {
    stream->Write(part);
  }
  EXPECT_TRUE(Failed(stream->Finish(), kInvalid, "NaN at position 3"));
}

TEST_P(RefusalsTest, MalformedMessageIsNotTakenForTheEndOfAStream) {
  const std::string service = std::string("/") + rpc::kServiceName;
  const std::string chunk = Chunk(Pack<double>({1, 2})).SerializeAsString();
  const std::string cut = chunk.substr(0, chunk.size() - 1);
  EXPECT_TRUE(
      Failed(caller().Raw(service + "/ReduceStream", {SumHeader().SerializeAsString(), chunk, cut}),
             kInvalid, "not a valid warpfold.v1.ReduceStreamRequest"));
  for (const char* method : {"/Reduce", "/ReduceBatch"}) {
    EXPECT_TRUE(Failed(caller().Raw(service + method, {cut}), kInvalid, "not a valid"));
  }
}

TEST_P(RefusalsTest, OversizedMessageIsNotTakenForTheEndOfAStream) {
  const std::vector<double> values(rpc::kMaxMessageBytes / sizeof(double), 1);
  EXPECT_TRUE(Failed(caller().Reduce(SumOf(values)).status, kExhausted, "4194304"));
  EXPECT_TRUE(
      Failed(caller().Stream({SumHeader(), Chunk(Pack(values))}).status, kExhausted, "4194304"));
}

TEST_P(RefusalsTest, IntegerOverflowIsOutOfRange) {
  const Reply reply = caller().Reduce(Sum("a { ints { values: [9223372036854775807, 1] } }"));
  EXPECT_TRUE(Failed(reply.status, grpc::StatusCode::OUT_OF_RANGE, "sum"));
}

TEST_P(RefusalsTest, LimitsAreNamed) {
  std::vector<v1::ReduceRequest> batch(rpc::kMaxBatchRequests, SumOf({1}));
  EXPECT_EQ(caller().Batch(batch).size(), batch.size());
  batch.push_back(batch.back());
  EXPECT_TRUE(
      Failed(caller().Batch(batch).at(0).status, kExhausted, "4097 requests; the limit is 4096"));

  v1::ReduceRequest many = SumOf({1});
  while (many.operations_size() < rpc::kMaxOperations) many.add_operations(v1::OPERATION_SUM);
  many.add_operations(v1::OPERATION_SUM);
  EXPECT_TRUE(Failed(caller().Reduce(many).status, kExhausted, "129 operations; the limit is 128"));
}

}  // namespace
}  // namespace warpfold::test
