// A b that is repeated to fill the shape of a, from every source.

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

using Doubles = std::vector<double>;

constexpr grpc::StatusCode kInvalid = grpc::StatusCode::INVALID_ARGUMENT;
constexpr const char* kMatrix =
    "a { shape { dims: [2, 3] } floats { values: [1, 2, 3, 4, 5, 6] } }";
constexpr const char* kOpenRows = "a { dtype: DATA_TYPE_U8 shape { dims: [-1, 3] } streamed {} }";
constexpr const char* kRowAhead =
    "b { dtype: DATA_TYPE_U8 shape { dims: [1, 3] } streamed { ahead: true } }";

v1::ReduceRequest Dot(const std::string& a, const std::string& b, const std::string& rest = "") {
  return Request("operations: OPERATION_DOT " + a + b + rest);
}

std::string Listed(const std::string& dims, const std::string& values) {
  return "b { shape { dims: [" + dims + "] } floats { values: [" + values + "] } }";
}

Doubles Values(const Reply& reply) {
  EXPECT_TRUE(reply.status.ok()) << reply.status.error_message();
  if (reply.results.empty()) return {};
  return {reply.results[0].float_values().begin(), reply.results[0].float_values().end()};
}

using BroadcastTest = ServiceTest;
WARPFOLD_ON_EACH_BACKEND(BroadcastTest);

TEST_P(BroadcastTest, DotAlongAnAxisIsAMatrixVectorProduct) {
  const auto dot = [&](const std::string& b, const std::string& rest) {
    return Values(caller().Reduce(Dot(kMatrix, b, rest)));
  };
  const std::string row = Listed("1, 3", "100, 10, 1");
  const std::string column = Listed("2, 1", "10, 1");
  EXPECT_EQ(dot(row, "grouping { axes { axes: 1 } }"), (Doubles{123, 456}));
  EXPECT_EQ(dot(column, "grouping { axes { axes: 0 } }"), (Doubles{14, 25, 36}));
  EXPECT_EQ(dot(row, ""), Doubles{579});
  EXPECT_EQ(dot(Listed("1, 1", "2"), ""), Doubles{42});
  EXPECT_EQ(dot(row, "rows { start: 1 }"), Doubles{456});
  EXPECT_EQ(dot(column, "rows { start: 1 }"), Doubles{15});
  EXPECT_EQ(dot(row, "rows { start: 2 }"), Doubles{0});
}

TEST_P(BroadcastTest, OneRowServesAStreamOfOpenLength) {
  const std::string by_row = "grouping { axes { axes: 1 } }";
  const auto dot = [&](const std::string& b, Parts parts) {
    parts.insert(parts.begin(), Header(Dot(kOpenRows, b, by_row)));
    return Values(caller().Stream(parts));
  };
  EXPECT_EQ(dot(Listed("1, 3", "100, 10, 1"), {Chunk("\1\2\3\4"), Chunk("\5\6\7\10\11")}),
            (Doubles{123, 456, 789}));
  EXPECT_EQ(dot(kRowAhead, {Chunk("", "\144\12"), Chunk("", "\1"), Chunk("\1\2\3\4\5\6")}),
            (Doubles{123, 456}));
  // Several rows settle the length.
  EXPECT_EQ(dot(Listed("2, 1", "10, 1"), {Chunk("\1\2\3\4\5\6")}), (Doubles{60, 15}));
  EXPECT_TRUE(Failed(
      caller().Stream({Header(Dot(kOpenRows, Listed("2, 1", "10, 1"))), Chunk("\1\2\3")}).status,
      kInvalid, "shape [2, 3] needs 6 elements"));
}

TEST_P(BroadcastTest, ComesAheadAfterTheOffsets) {
  const v1::ReduceRequest request =
      Dot(kOpenRows, kRowAhead, "grouping { offsets { dtype: DATA_TYPE_U8 streamed {} } }");
  EXPECT_EQ(Values(caller().Stream({Header(request), OffsetsChunk("\1\3"), Chunk("", "\144\12\1"),
                                    Chunk("\1\2\3\4\5\6\1\1\1")})),
            (Doubles{500, 60, 7}));
}

// Each shape, source and grouping gives what the same request does with b written out in full.
TEST_P(BroadcastTest, EverySourceAgreesWithTheRepeatedArray) {
  const SocketFolder folder;
  const std::filesystem::path& root = folder.path();
  StartWith({.engine = {.workers = 3, .slices = {96, 96}, .data_roots = {root}}});
  std::mt19937 random(3);
  const auto draw = [&](int count) {
    std::vector<int16_t> values(count);
    std::ranges::generate(values, [&] { return static_cast<int16_t>(random() % 2000); });
    return values;
  };
  const std::string a = Pack(draw(4 * 5 * 6));
  for (int repeated = 0; repeated < 8; ++repeated) {
    const int x = (repeated & 1) != 0 ? 1 : 4;
    const int y = (repeated & 2) != 0 ? 1 : 5;
    const int z = (repeated & 4) != 0 ? 1 : 6;
    const std::vector<int16_t> b = draw(x * y * z);
    std::vector<int16_t> full(4 * 5 * 6);
    for (int i = 0; i < std::ssize(full); ++i)
      full[i] = b[(i / 30 % x * y + i / 6 % 5 % y) * z + i % z];
    const std::string typed =
        absl::StrCat("dtype: DATA_TYPE_I16 shape { dims: [", x, ",", y, ",", z, "] }");
    std::ofstream(root / "b") << Pack(b);
    ASSERT_TRUE(
        caller()
            .Put({PutHeader("name: 'b' array { streamed {} " + typed + "}"), PutData(Pack(b))})
            .status.ok());

    for (const std::string rest :
         {"", "grouping { axes { axes: [0, 2] } }",
          "grouping { block: 7 } rows { start: 1 stop: 3 }",
          "grouping { offsets { ints { values: [0, 1, 3] } } } rows { start: -3 }",
          "grouping { keys { keys { ints { values: [2, 0, 2, 1] } } } }",
          "where { values { ints { values: [1, 0, 1, 1] } } } rows { start: 1 }",
          "operations: OPERATION_MEDIAN grouping { axes { axes: 1 } }",
          "partial { global_shape { dims: [9, 5, 6] } origin: [2, 0, 0] }",
          "partial { global_shape { dims: [9, 5, 6] } origin: [2, 0, 0] } grouping { block: 7 }"}) {
      SCOPED_TRACE(typed + rest);
      v1::ReduceRequest request = Request(
          "operations: [OPERATION_DOT, OPERATION_WEIGHTED_MEAN, OPERATION_ARGMAX_ABS_DIFF] "
          "a { dtype: DATA_TYPE_I16 shape { dims: [4, 5, 6] } } " +
          rest);
      request.mutable_a()->set_data(a);
      *request.mutable_b() = request.a();
      request.mutable_b()->set_data(Pack(full));
      const Reply wanted = caller().Reduce(request);
      const auto check = [&](const Reply& reply) {
        if (!request.has_partial()) {
          EXPECT_TRUE(SameResults(reply, wanted));
        }
        EXPECT_TRUE(reply.status.ok()) << reply.status.error_message();
        EXPECT_EQ(reply.state, wanted.state);
      };

      for (const char* source : {"resident: 'b'", "file { path: 'b' }"}) {
        *request.mutable_b() = Parse<v1::Input>(typed + source);
        check(caller().Reduce(request));
      }
      request.mutable_b()->set_data(Pack(b));
      check(caller().Reduce(request));
      request.mutable_b()->mutable_streamed()->set_ahead(true);
      check(caller().Stream({Header(request), Chunk("", Pack(b))}));
      request.mutable_a()->mutable_streamed();
      check(caller().Stream(
          {Header(request), Chunk("", Pack(b)), Chunk(a.substr(0, 34)), Chunk(a.substr(34))}));
    }
  }
}

TEST_P(BroadcastTest, RefusalsNameTheCause) {
  const auto refused = [&](const std::string& a, const std::string& b, Parts parts,
                           const std::string& cause) {
    parts.insert(parts.begin(), Header(Dot(a, b)));
    EXPECT_TRUE(Failed(caller().Stream(parts).status, kInvalid, cause));
  };
  refused(kMatrix, Listed("3", "1, 2, 3"), {}, "b needs as many axes as a");
  refused(kMatrix, Listed("1, 2", "1, 2"), {}, "a is [2, 3] and b is [1, 2]");
  refused(kMatrix, "b { dtype: DATA_TYPE_U8 shape { dims: [1, 3] } streamed {} }", {},
          "To repeat a streamed b, mark it `ahead`");
  refused(kMatrix, "b { dtype: DATA_TYPE_U8 shape { dims: [-1, 3] } streamed { ahead: true } }", {},
          "its length cannot be open");
  refused("a { dtype: DATA_TYPE_U8 streamed { ahead: true } }", Listed("1", "1"), {},
          "input a is marked `ahead`, which only input b may be");
  refused(kOpenRows, kRowAhead, {Chunk("abc", "abc")}, "in chunks that hold nothing else");
  refused(kOpenRows, kRowAhead, {Chunk("", "ab"), Chunk("abc")}, "b ended early: 2 elements");
  refused(kMatrix, kRowAhead, {}, "b ended early: 0 elements");
  refused(kOpenRows, kRowAhead, {Chunk("", "abc"), Chunk("abc"), Chunk("", "d")},
          "reached 4 elements of b");
  refused(kOpenRows, Listed("1, 1", "1"), {Chunk("", "d")}, "does not mark that input as streamed");
}

TEST_P(BroadcastTest, RepeatingTakesLittleOfASmallBudget) {
  Start(2, 1 << 20);
  v1::ReduceRequest request =
      Dot("a { dtype: DATA_TYPE_U8 shape { dims: [100000, 3] } }", Listed("1, 3", "1, 2, 4"));
  request.mutable_a()->set_data(std::string(300'000, 1));
  EXPECT_EQ(Values(caller().Reduce(request)), Doubles{700'000});
}

TEST_P(BroadcastTest, HeldArrayCountsAgainstTheBudget) {
  Start(2, 1 << 20);
  const v1::ReduceRequest request =
      Dot("a { dtype: DATA_TYPE_U8 shape { dims: [2, 2000000] } streamed {} }",
          "b { dtype: DATA_TYPE_U8 shape { dims: [1, 2000000] } streamed { ahead: true } }");
  EXPECT_TRUE(Failed(OpenStream(caller().stub(), {Header(request)}).Finish(),
                     grpc::StatusCode::RESOURCE_EXHAUSTED, "needs 2000000 bytes"));
}

}  // namespace
}  // namespace warpfold::test
