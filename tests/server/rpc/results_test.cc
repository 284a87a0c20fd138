// What the service answers, and that the way of asking does not change a bit of it.

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "server/engine/memory.h"
#include "server/rpc/service.h"
#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

using ResultsTest = ServiceTest;
WARPFOLD_ON_EACH_BACKEND(ResultsTest);

std::vector<v1::Operation> AllOperations() {
  std::vector<v1::Operation> all;
  for (int number = 1; number <= v1::Operation_MAX; ++number) {
    if (v1::Operation_IsValid(number)) all.push_back(static_cast<v1::Operation>(number));
  }
  return all;
}

// With any of these, a request takes another way through the engine.
bool LacksState(v1::Operation operation) {
  return operation >= v1::OPERATION_LOGSUMEXP && operation <= v1::OPERATION_ARGTOPK;
}

bool IsPosition(v1::Operation operation) {
  return v1::Operation_Name(operation).starts_with("OPERATION_ARG");
}

// Pairs of an f64 and an f32 over 80 binades, so that any rounding on the way would show.
struct Pairs {
  static constexpr size_t kCount = 100'003;

  explicit Pairs(uint64_t seed) : random(seed) {
    std::normal_distribution<double> normal;
    std::uniform_int_distribution<int> exponent(-40, 40);
    for (size_t i = 0; i < kCount; ++i) {
      a.push_back(i % 97 == 0 ? 0 : std::ldexp(normal(random), exponent(random)));
      b.push_back(static_cast<float>(i % 3 == 0 ? a.back() : normal(random)));
    }
  }

  void Shuffle() {
    for (size_t i = kCount - 1; i > 0; --i) {
      const size_t other = random() % (i + 1);
      std::swap(a[i], a[other]);
      std::swap(b[i], b[other]);
    }
  }

  v1::ReduceRequest Ask(const std::vector<v1::Operation>& operations, v1::NanPolicy nan) const {
    v1::ReduceRequest request = Request(
        "a { dtype: DATA_TYPE_F64 } b { dtype: DATA_TYPE_F32 } options { ddof: 1 rtol: 1e-6 "
        "q: [0.25, 1] k: 3 }");
    for (const v1::Operation operation : operations) request.add_operations(operation);
    request.mutable_options()->set_nan_policy(nan);
    request.mutable_a()->set_data(Pack(a));
    request.mutable_b()->set_data(Pack(b));
    return request;
  }

  // Moves one or both inputs into chunks of odd sizes, some empty, some large enough to run alone.
  Parts Cut(const v1::ReduceRequest& whole, bool stream_a, bool stream_b) {
    Parts parts = {Header(whole)};
    if (stream_a) parts[0].mutable_header()->mutable_a()->mutable_streamed();
    if (stream_b) parts[0].mutable_header()->mutable_b()->mutable_streamed();
    const std::vector<size_t> sizes = {0, 1, 33, 1021, 4099, 20'011};
    for (size_t at = 0; at < kCount;) {
      const size_t size = sizes[random() % sizes.size()];
      parts.push_back(Chunk(stream_a ? whole.a().data().substr(8 * at, 8 * size) : "",
                            stream_b ? whole.b().data().substr(4 * at, 4 * size) : ""));
      at += size;
    }
    parts.push_back(Chunk(""));
    return parts;
  }

  std::mt19937_64 random;
  std::vector<double> a;
  std::vector<float> b;
};

TEST_P(ResultsTest, UnaryBatchedAndStreamedGiveTheSameBits) {
  for (const int round : {0, 1, 2, 3}) {
    SCOPED_TRACE(round);
    std::vector<v1::Operation> operations = AllOperations();
    if (round < 3) std::erase_if(operations, LacksState);
    Pairs pairs(round);
    if (round > 0) pairs.a[70'001] = pairs.b[40'009] = NAN;
    const v1::NanPolicy nan = round >= 2 ? v1::NAN_POLICY_SKIP : v1::NAN_POLICY_PROPAGATE;
    const v1::ReduceRequest whole = pairs.Ask(operations, nan);
    const Reply unary = caller().Reduce(whole);
    ASSERT_EQ(unary.results.size(), operations.size()) << unary.status.error_message();

    EXPECT_TRUE(SameResults(caller().Batch({SumOf({1}), whole, SumOf({})}).at(1), unary))
        << "batched";
    EXPECT_TRUE(SameResults(caller().Stream({Header(whole)}), unary)) << "all in the header";
    EXPECT_TRUE(SameResults(caller().Stream(pairs.Cut(whole, true, true)), unary))
        << "both streamed";
    EXPECT_TRUE(SameResults(caller().Stream(pairs.Cut(whole, true, false)), unary)) << "a streamed";
    EXPECT_TRUE(SameResults(caller().Stream(pairs.Cut(whole, false, true)), unary)) << "b streamed";
  }
}

TEST_P(ResultsTest, BatchedRequestsThatDifferOnlyInTheirDataGetTheirOwnAnswers) {
  std::vector<v1::ReduceRequest> batch;
  for (const std::string rest :
       {"", "operations: OPERATION_ARGMAX", "rows { start: 1 }", "grouping { block: 2 }",
        "partial {}", "operations: OPERATION_DOT b { floats { values: [1, 2, 3] } }",
        "where { values { ints { values: [1, 0, 1] } } }",
        "options { nan_policy: NAN_POLICY_ERROR }", "operations: OPERATION_DOT"}) {
    for (const std::vector<double>& data :
         {std::vector<double>{1, 2, 4}, {32, 16, 8}, {64, 0, NAN}, {1, 1, 1}}) {
      batch.push_back(Request("operations: OPERATION_SUM a { dtype: DATA_TYPE_F64 } " + rest));
      batch.back().mutable_a()->set_data(Pack(data));
    }
  }
  const std::vector<Reply> replies = caller().Batch(batch);
  ASSERT_EQ(replies.size(), batch.size());
  for (size_t i = 0; i < batch.size(); ++i) {
    const Reply alone = caller().Reduce(batch[i]);
    EXPECT_EQ(replies[i].status.error_message(), alone.status.error_message()) << i;
    EXPECT_EQ(replies[i].state, alone.state) << i;
    EXPECT_TRUE(alone.results.empty() || SameResults(replies[i], alone)) << i;
  }

  // Each counts as a request, and these are long enough to arrive in several buffers.
  batch.assign(1000, Request("operations: OPERATION_SUM a { dtype: DATA_TYPE_F64 }"));
  for (int i = 0; i < 1000; ++i) batch[i].mutable_a()->set_data(Pack(std::vector<double>(500, i)));
  const std::vector<Reply> sums = caller().Batch(batch);
  for (int i = 0; i < 1000; ++i) ASSERT_EQ(sums.at(i).value(), 500 * i);
  EXPECT_EQ(sums[0].execution.batch_size(), 1000);
}

TEST_P(ResultsTest, UnusualEncodingsMeanWhatProtobufSays) {
  const std::string service = "/warpfold.v1.ReductionService";
  const auto field = [](int number, const std::string& content) {
    return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(content.size())} +
           content;
  };
  // The list of floats wins, so the data that differs between these two does not count.
  const auto overridden = [&](double unused) {
    v1::ReduceRequest first;
    first.mutable_a()->set_data(Pack<double>({unused}));
    return field(1, SumOf({}).SerializeAsString() +
                        field(2, first.a().SerializeAsString() +
                                     Parse<v1::Input>("floats { values: 5 }").SerializeAsString()));
  };
  std::string bytes;
  ASSERT_TRUE(caller().Raw(service + "/ReduceBatch", {overridden(1) + overridden(2)}, &bytes).ok());
  v1::ReduceBatchResponse batch;
  ASSERT_TRUE(batch.ParseFromString(bytes));
  EXPECT_EQ(batch.outcomes().at(1).results().at(0).float_values().at(0), 5);

  const auto chunk = [](double value) { return Chunk(Pack<double>({value})).SerializeAsString(); };
  const std::vector<std::string> messages = {SumHeader().SerializeAsString(), chunk(1),
                                             field(2, "") + chunk(2), chunk(4) + chunk(8)};
  bytes.clear();
  ASSERT_TRUE(caller().Raw(service + "/ReduceStream", messages, &bytes).ok());
  v1::ReduceStreamResponse stream;
  ASSERT_TRUE(stream.ParseFromString(bytes));
  EXPECT_EQ(stream.results().at(0).float_values().at(0), 11);
}

TEST_P(ResultsTest, ShuffledDataGivesTheSameBits) {
  std::vector<v1::Operation> operations = AllOperations();
  std::erase_if(operations, IsPosition);
  Pairs pairs(3);
  const Reply unary = caller().Reduce(pairs.Ask(operations, v1::NAN_POLICY_ERROR));
  ASSERT_EQ(unary.results.size(), operations.size());
  pairs.Shuffle();
  const v1::ReduceRequest shuffled = pairs.Ask(operations, v1::NAN_POLICY_ERROR);
  EXPECT_TRUE(SameResults(caller().Stream(pairs.Cut(shuffled, true, true)), unary)) << "shuffled";
}

TEST_P(ResultsTest, EachKindOfResultAndOptionCrossesTheWire) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"SUM a { floats { values: [1e100, 1.5, -1e100] } }", "F64 float_values: 1.5"},
      {"SUM a { ints { values: [9007199254740992, 1] } }", "I64 int_values: 9007199254740993"},
      {"SUM a { ints { values: 3 } shape {} } options { as_float: true }", "F64 float_values: 3"},
      {R"(SUM a { dtype: DATA_TYPE_U8 data: "\377\377" })", "U64 uint_values: 510"},
      {"ANY_ZERO a { ints { values: [1, 0] } shape { dims: [-1, 2] } }", "BOOL bool_values: true"},
      {"ARGMAX a { floats {} shape { dims: [3, 0] } }", "I64 int_values: -1 valid: false"},
      {"VAR a { ints { values: [1, 3] } } options { ddof: 1 }", "F64 float_values: 2"},
      {"SUM a { floats { values: [nan, 2] } } options { nan_policy: NAN_POLICY_SKIP }",
       "F64 float_values: 2"},
      {"QUANTILE a { ints { values: [8, 0] } } options { q: [0.25, 1] }",
       "F64 shape: 2 float_values: [2, 8]"},
      {"TOPK a { ints { values: [5, 7] } } options { k: 3 }",
       "I64 shape: 3 int_values: [7, 5, 0] valid: [true, true, false]"},
      {"HISTOGRAM a { ints { values: [0, 3, 4, 5] } } options { bins: 2 range { high: 4 } }",
       "I64 shape: 2 int_values: [1, 2]"},
      {"HISTOGRAM_EDGES a { ints { values: [0, 10] } } grouping { block: 1 }",
       "F64 shape: 11 float_values: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]"},
      {"MISMATCHES a { floats { values: [nan, 1, 110, 5] } } b { floats { values: [nan, 0, 100, 0] "
       "} } options { atol: 1 rtol: 0.125 equal_nan: true }",
       "I64 int_values: 1"},
  };
  for (const auto& [asked, answer] : cases) {
    const Reply reply = caller().Reduce(Request("operations: OPERATION_" + asked));
    ASSERT_EQ(reply.results.size(), 1) << asked << ": " << reply.status.error_message();
    EXPECT_EQ(reply.results[0].SerializeAsString(),
              Parse<v1::Result>("operation: OPERATION_" + asked.substr(0, asked.find(' ')) +
                                " dtype: DATA_TYPE_" + answer)
                  .SerializeAsString())
        << asked << " gave " << reply.results[0].DebugString();
  }
}

TEST_P(ResultsTest, EachDataTypeMeansItsOwnType) {
  // A top byte of 0xC0 reads differently in each integer type.
  const std::vector<std::tuple<v1::DataType, int, double>> cases = {
      {v1::DATA_TYPE_BOOL, 1, 1},      {v1::DATA_TYPE_I8, 1, -0x40},
      {v1::DATA_TYPE_I16, 2, -0x4000}, {v1::DATA_TYPE_I32, 4, -0x1p30},
      {v1::DATA_TYPE_I64, 8, -0x1p62}, {v1::DATA_TYPE_U8, 1, 0xC0},
      {v1::DATA_TYPE_U16, 2, 0xC000},  {v1::DATA_TYPE_U32, 4, 0x3p30},
      {v1::DATA_TYPE_U64, 8, 0x3p62},
  };
  const auto mean = [&](v1::DataType dtype, const std::string& data) {
    v1::ReduceRequest request = Request("operations: OPERATION_MEAN");
    request.mutable_a()->set_dtype(dtype);
    request.mutable_a()->set_data(data);
    return caller().Reduce(request).value();
  };
  for (const auto& [dtype, bytes, value] : cases) {
    EXPECT_EQ(mean(dtype, std::string(bytes - 1, '\0') + '\xC0'), value) << dtype;
  }
  EXPECT_EQ(mean(v1::DATA_TYPE_F8E4M3, "\x3C"), 1.5);
  EXPECT_EQ(mean(v1::DATA_TYPE_F8E5M2, "\x3C"), 1);
  EXPECT_EQ(mean(v1::DATA_TYPE_F16, Pack<uint16_t>({0x3C00})), 1);
  EXPECT_EQ(mean(v1::DATA_TYPE_BF16, Pack<uint16_t>({0x3C00})), 0x1p-7);
  EXPECT_EQ(mean(v1::DATA_TYPE_F32, Pack<float>({0.1F})), 0.1F);
  EXPECT_EQ(mean(v1::DATA_TYPE_F64, Pack<double>({0.1})), 0.1);
}

TEST_P(ResultsTest, EmptyStreamsAndBatchesAreValid) {
  EXPECT_EQ(caller().Stream({SumHeader()}).value(), 0);
  EXPECT_TRUE(caller().Batch({}).empty());
}

TEST_P(ResultsTest, ChunksMayCutRows) {
  const v1::ReduceRequest header = Request(
      "operations: OPERATION_MEAN a { dtype: DATA_TYPE_U8 shape { dims: [-1, 3] } streamed {} }");
  EXPECT_EQ(caller().Stream({Header(header), Chunk("\1\2"), Chunk("\3\4\5\6")}).value(), 3.5);
}

TEST_P(ResultsTest, ServerInfoMatchesTheReplies) {
  grpc::ClientContext context;
  v1::GetServerInfoResponse info;
  ASSERT_TRUE(caller().stub().GetServerInfo(&context, {}, &info).ok());
  EXPECT_EQ(std::ranges::count(info.version(), '.'), 2);
  EXPECT_EQ(info.backend(), GetParam());
  EXPECT_EQ(info.device(), backend().info().device);
  const std::vector<v1::Operation> all = AllOperations();
  EXPECT_EQ(std::set<int>(info.operations().begin(), info.operations().end()),
            std::set<int>(all.begin(), all.end()));
  EXPECT_EQ(info.limits().max_message_bytes(), 4 << 20);
  EXPECT_EQ(info.limits().max_batch_requests(), rpc::kMaxBatchRequests);
  EXPECT_EQ(info.limits().streams(), server().server().engine().scheduler().workers());
  EXPECT_EQ(info.limits().memory_bytes(), engine::DivideMemory(backend().info(), {}).requests);
  EXPECT_EQ(info.limits().store_bytes(), info.limits().memory_bytes());
  EXPECT_FALSE(info.reads_files());
  EXPECT_EQ(info.limits().pinned_bytes() > 0, GetParam() == "cuda");

  for (const Reply& reply : {caller().Reduce(SumOf({1})), caller().Batch({SumOf({1})}).at(0),
                             caller().Stream({SumHeader(), Chunk(Pack<double>({1}))})}) {
    EXPECT_EQ(reply.execution.backend(), GetParam());
    EXPECT_EQ(reply.execution.instance(), info.instance());
    EXPECT_EQ(reply.execution.batch_size(), 1);
  }
  Start(1);
  EXPECT_NE(caller().Reduce(SumOf({1})).execution.instance(), info.instance());
}

}  // namespace
}  // namespace warpfold::test
