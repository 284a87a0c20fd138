// Partial states and Merge over the wire.

#include <cmath>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

constexpr grpc::StatusCode kExhausted = grpc::StatusCode::RESOURCE_EXHAUSTED;
constexpr grpc::StatusCode kInvalid = grpc::StatusCode::INVALID_ARGUMENT;
constexpr int64_t kRows = 300;

using StatesTest = ServiceTest;
WARPFOLD_ON_EACH_BACKEND(StatesTest);

// Of [kRows, 3] doubles over 200 binades, with some rows filtered out.
v1::ReduceRequest Whole(const std::string& rest) {
  v1::ReduceRequest request = Request(
      "operations: [OPERATION_SUM, OPERATION_VAR, OPERATION_ARGMAX, OPERATION_PROD] "
      "a { dtype: DATA_TYPE_F64 shape { dims: [300, 3] } } " +
      rest);
  std::mt19937_64 random(5);
  std::vector<double> values(3 * kRows);
  for (double& value : values) {
    value = std::ldexp(std::normal_distribution<double>()(random),
                       static_cast<int>(random() % 200) - 100);
  }
  request.mutable_a()->set_data(Pack(values));
  for (int row = 0; row < kRows; ++row) {
    request.mutable_where()->mutable_values()->mutable_ints()->add_values(row % 11);
    if (!request.grouping().has_keys()) continue;
    request.mutable_grouping()->mutable_keys()->mutable_keys()->mutable_ints()->add_values(row *
                                                                                           row % 7);
  }
  return request;
}

v1::ReduceRequest PartOf(v1::ReduceRequest request, int64_t start, int64_t stop) {
  request.mutable_rows()->set_start(start);
  request.mutable_rows()->set_stop(stop);
  *request.mutable_partial() = Parse<v1::Partial>("global_shape { dims: [300, 3] } origin: [" +
                                                  std::to_string(start) + ", 0]");
  return request;
}

Parts AsStream(v1::ReduceRequest request) {
  const std::string data = request.a().data();
  request.mutable_a()->mutable_streamed();
  return {Header(request), Chunk(data.substr(0, 1000)), Chunk(data.substr(1000))};
}

std::vector<std::string> Cut(const std::string& bytes, size_t size) {
  std::vector<std::string> pieces;
  for (size_t at = 0; at < bytes.size(); at += size) pieces.push_back(bytes.substr(at, size));
  return pieces;
}

TEST_P(StatesTest, StatesFromThisBackEndAndTheCpuMergeIntoTheBitsOfOneRequest) {
  const TestServer cpu_server;
  const Caller cpu(cpu_server.address());
  for (const char* rest :
       {"", "grouping { axes { axes: 0 } }", "grouping { axes { axes: 1 } }",
        "grouping { block: 70 }", "grouping { offsets { ints { values: [5, 150, 150, 290] } } }",
        "grouping { keys { groups: 7 } }",
        "operations: OPERATION_HISTOGRAM options { range { low: -1 high: 1 } }"}) {
    SCOPED_TRACE(rest);
    const v1::ReduceRequest whole = Whole(rest);
    const Reply wanted = caller().Reduce(whole);
    const Reply first = caller().Reduce(PartOf(whole, 0, 101));
    ASSERT_TRUE(first.status.ok()) << first.status.error_message();
    EXPECT_TRUE(first.results.empty());
    EXPECT_EQ(first.state, cpu.Reduce(PartOf(whole, 0, 101)).state);
    const std::string second = cpu.Batch({PartOf(whole, 101, 200)}).at(0).state;
    const std::string third = caller().Stream(AsStream(PartOf(whole, 200, kRows))).state;

    EXPECT_TRUE(SameResults(caller().Merge("", {third, first.state, second}), wanted));
    const std::string ends = cpu.Merge("partial {}", {third + first.state}).state;
    EXPECT_TRUE(SameResults(caller().Merge("", Cut(second + ends, 333)), wanted));
  }
}

TEST_P(StatesTest, MergeRefusesWhatIsNotTheWhole) {
  const std::string half = caller().Reduce(PartOf(Whole(""), 0, 150)).state;
  const std::string other = caller().Reduce(PartOf(Whole("options { ddof: 1 }"), 150, kRows)).state;
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases = {
      {{}, "no state to merge"},
      {{half}, "a part is missing"},
      {{half, half}, "overlap"},
      {{half, other}, "state 2 is refused"},
      {{half.substr(0, half.size() - 1)}, "cut short"},
      {{"this is not a state at all"}, "state 1"}};
  for (const auto& [states, cause] : cases)
    EXPECT_TRUE(Failed(caller().Merge("", states).status, kInvalid, cause));
}

TEST_P(StatesTest, NanIsNamedByItsPositionInTheWhole) {
  const std::string asked =
      "operations: OPERATION_SUM options { nan_policy: NAN_POLICY_ERROR } "
      "a { dtype: DATA_TYPE_F64 shape { dims: 4 } streamed {} } partial { global_shape { dims: 99 "
      "} origin: 40 } ";
  for (const char* grouping : {"", "grouping { block: 3 }"}) {
    const OpenStream stream(caller().stub(),
                            {Header(Request(asked + grouping)), Chunk(Pack<double>({1, NAN}))});
    EXPECT_TRUE(Failed(stream.Finish(), kInvalid, "position 41,")) << grouping;
  }
}

TEST_P(StatesTest, MergedResultsCanBeStored) {
  v1::ReduceRequest request = Sparse(3, "OPERATION_MAX");
  request.mutable_partial();
  const std::string state = caller().Reduce(request).state;
  EXPECT_TRUE(Failed(caller().Merge("store { names: ['x', 'y'] }", {state}).status, kInvalid,
                     "there are 2 for 1"));
  EXPECT_TRUE(Failed(caller().Merge("store { names: '' }", {state}).status, kInvalid, "name"));
  EXPECT_EQ(caller().Merge("store { names: 'x' }", {state}).stored.at(0).nulls(), 2);
  request.set_operations(0, v1::OPERATION_ARGMAX);
  const std::string positions = caller().Reduce(request).state;
  EXPECT_EQ(caller().Merge("store { names: 'x' }", {positions}).stored.at(0).nulls(), 2);
  EXPECT_EQ(caller().Get("x").data, Pack<int64_t>({0, -1, -1}));

  StartWith({.limits = {.request = {.max_groups = 2}}});
  EXPECT_TRUE(Failed(caller().Merge("", {state}).status, kExhausted, "--max-groups"));
  Start(1, 16);
  EXPECT_TRUE(Failed(caller().Merge("", {state}).status, kExhausted, "--memory-mib"));
}

TEST_P(StatesTest, StateBeyondOneMessageComesAndGoesInPieces) {
  std::mt19937_64 random(1);
  std::vector<uint64_t> values(250'000);
  for (uint64_t& value : values) value = random();
  v1::ReduceRequest request = Request(
      "operations: [OPERATION_MAX, OPERATION_SUMSQ] a { dtype: DATA_TYPE_U64 } grouping { block: 1 "
      "}");
  request.mutable_a()->set_data(Pack(values));
  const Reply wanted = caller().Stream({Header(request)});
  request.mutable_partial();
  EXPECT_TRUE(Failed(caller().Reduce(request).status, kExhausted, "use ReduceStream"));
  const std::string state = caller().Stream({Header(request)}).state;
  EXPECT_GT(state.size(), rpc::kMaxMessageBytes);
  EXPECT_TRUE(caller().Merge("partial {}", Cut(state, 1 << 20)).state == state);
  EXPECT_TRUE(SameResults(caller().Merge("", Cut(state, 1 << 20)), wanted));
}

}  // namespace
}  // namespace warpfold::test
