// Results of narrow float types: in a reply, in the store, and through a merge.

#include <cstdint>
#include <string>
#include <vector>

#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

// To round the sum to f64 first would make it a tie, and then 1.
v1::ReduceRequest JustAboveATie(const std::string& rest) {
  v1::ReduceRequest request = SumOf({1, 0x1p-24, 0x1p-80});
  request.MergeFrom(Request("options { result_dtype: DATA_TYPE_F32 }" + rest));
  return request;
}

using ResultTypesTest = ServiceTest;
WARPFOLD_ON_EACH_BACKEND(ResultTypesTest);

TEST_P(ResultTypesTest, SumIsRoundedOnceWhereverItGoes) {
  for (const std::string grouping : {"", "grouping { block: 3 }"}) {
    const Reply reply = caller().Reduce(JustAboveATie(grouping));
    EXPECT_EQ(reply.value(), double{1.0000001F});
    EXPECT_EQ(reply.results.at(0).dtype(), v1::DATA_TYPE_F32);

    ASSERT_TRUE(caller().Reduce(JustAboveATie(grouping + "store { names: 'x' }")).status.ok());
    const std::string state = caller().Reduce(JustAboveATie(grouping + "partial {}")).state;
    EXPECT_EQ(caller().Merge("", {state}).value(), double{1.0000001F});
    ASSERT_TRUE(caller().Merge("store { names: 'y' }", {state}).status.ok());
    for (const char* name : {"x", "y"}) {
      const ArrayReply stored = caller().Get(name);
      EXPECT_EQ(stored.array.dtype(), v1::DATA_TYPE_F32);
      EXPECT_EQ(stored.data, Pack<float>({1.0000001F}));
    }
  }
}

TEST_P(ResultTypesTest, StoredHalvesHaveTheirBits) {
  // The groups hold -1.5, a subnormal of f16, a value too large for it, and nothing.
  const auto stored = [&](const std::string& operation, const std::string& dtype) {
    const Reply reply = caller().Reduce(
        Request("operations: " + operation + " options { result_dtype: " + dtype + R"( }
        a { floats { values: [-1.5, 5.9604644775390625e-8, 65536] } } store { names: 'x' }
        grouping { keys { groups: 4 keys { ints { values: [0, 1, 2] } } } })"));
    EXPECT_EQ(reply.stored.at(0).nulls(), 1);
    return caller().Get("x").data;
  };
  for (const char* operation : {"OPERATION_MEAN", "OPERATION_MEDIAN"}) {
    EXPECT_EQ(stored(operation, "DATA_TYPE_F16"), Pack<uint16_t>({0xbe00, 0x0001, 0x7c00, 0x7e00}));
    EXPECT_EQ(stored(operation, "DATA_TYPE_BF16"),
              Pack<uint16_t>({0xbfc0, 0x3380, 0x4780, 0x7fc0}));
  }
}

TEST_P(ResultTypesTest, ValueTakesEightBytesOfAReplyAndTwoOfTheStore) {
  StartWith({.engine = {.store = {.bytes = 1'200'000}}});
  v1::ReduceRequest request = Sparse(600'000, "OPERATION_L1");
  request.mutable_options()->set_result_dtype(v1::DATA_TYPE_F16);
  EXPECT_TRUE(Failed(caller().Reduce(request).status, grpc::StatusCode::RESOURCE_EXHAUSTED,
                     "need 4800000 bytes"));
  const Reply streamed = caller().Stream({Header(request)});
  EXPECT_EQ(streamed.value(), 7);
  EXPECT_EQ(streamed.results.size(), 5);
  request.mutable_store()->add_names("x");
  EXPECT_EQ(caller().Reduce(request).stored.at(0).array().bytes(), 1'200'000);
}

}  // namespace
}  // namespace warpfold::test
