// Each grouping through each call, against a plain model; and what is refused.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::IsEmpty;
using ::testing::NanSensitiveDoubleEq;
using ::testing::Pointwise;
using Ints = std::vector<int64_t>;

using GroupedTest = ServiceTest;
WARPFOLD_ON_EACH_BACKEND(GroupedTest);

constexpr grpc::StatusCode kInvalid = grpc::StatusCode::INVALID_ARGUMENT;

// Two arrays of shape [5, 4, 3].
constexpr int kSize = 60;
int32_t A(int i) { return i * 37 % 23 - 7; }
int8_t B(int i) { return static_cast<int8_t>(i % 5 - 1); }

template <typename T>
std::string Generate(int count, T (*element)(int)) {
  std::vector<T> values(count);
  for (int i = 0; i < count; ++i) values[i] = element(i);
  return Pack(values);
}

struct Place {
  int group;  // Negative for none.
  int position;
};

struct Case {
  v1::Grouping grouping;
  Ints shape;
  std::function<Place(int)> place;  // Of each element.
  int columns = 0;                  // With keys, the elements that share one.
};

// No row has the key 2.
int16_t Key(int row) { return static_cast<int16_t>(row * 3 % 5 == 2 ? 4 : row * 3 % 5); }

Case ByKeys(const std::string& dims, int rows, Ints shape) {
  auto grouping =
      Parse<v1::Grouping>("keys { keys { dtype: DATA_TYPE_I16 shape { dims: [" + dims + "] } } }");
  grouping.mutable_keys()->mutable_keys()->set_data(Generate(rows, Key));
  const int columns = kSize / rows;
  const auto place = [=](int i) {
    return Place{Key(i / columns) * columns + i % columns, i / columns};
  };
  return {grouping, std::move(shape), place, columns};
}

std::vector<Case> Cases() {
  const auto by = Parse<v1::Grouping>;
  // The second segment is empty, and the first row is in none.
  const auto segment = [](int i) {
    return Place{i < 12 ? -1 : (i < 36 ? 0 : 24) + i % 12, i / 12};
  };
  return {
      {by("axes { axes: -1 }"), {5, 4}, [](int i) { return Place{i / 3, i % 3}; }},
      {by("axes { axes: 0 }"), {4, 3}, [](int i) { return Place{i % 12, i / 12}; }},
      {by("axes { axes: 1 }"), {5, 3}, [](int i) { return Place{i / 12 * 3 + i % 3, i / 3 % 4}; }},
      {by("axes { axes: [2, 0] }"),
       {4},
       [](int i) { return Place{i / 3 % 4, i / 12 * 3 + i % 3}; }},
      {by("axes { axes: [0, 1, 2] }"), {}, [](int i) { return Place{0, i}; }},
      {by("axes {}"), {5, 4, 3}, [](int i) { return Place{i, 0}; }},
      {by("block: 8"), {8}, [](int i) { return Place{i / 8, i}; }},
      {by("offsets { ints { values: [1, 3, 3, 5] } }"), {3, 4, 3}, segment},
      {by(R"(offsets { dtype: DATA_TYPE_U8 data: "\1\3\3\5" })"), {3, 4, 3}, segment},
      ByKeys("5", 5, {5, 4, 3}),
      ByKeys("5, 4", 20, {5, 3}),
      ByKeys("5, 4, 3", 60, {5}),
  };
}

v1::ReduceRequest Inline(const Case& test) {
  v1::ReduceRequest request = Request(R"(
      operations: [OPERATION_SUM, OPERATION_MEAN, OPERATION_ARGMAX, OPERATION_ANY_ZERO, OPERATION_DOT]
      a { dtype: DATA_TYPE_I32 shape { dims: [5, 4, 3] } }
      b { dtype: DATA_TYPE_I8 shape { dims: [5, 4, 3] } })");
  request.mutable_a()->set_data(Generate(kSize, A));
  request.mutable_b()->set_data(Generate(kSize, B));
  *request.mutable_grouping() = test.grouping;
  return request;
}

void Check(const Case& test, const Reply& reply) {
  const int groups = std::accumulate(test.shape.begin(), test.shape.end(), 1, std::multiplies<>());
  Ints sum(groups), count(groups), max(groups, -100), argmax(groups, -1);
  std::vector<double> mean(groups), dot(groups);
  std::vector<bool> any_zero(groups), valid(groups);
  for (int i = 0; i < kSize; ++i) {
    const auto [group, position] = test.place(i);
    if (group < 0) continue;
    sum[group] += A(i);
    dot[group] += A(i) * B(i);
    ++count[group];
    valid[group] = true;
    if (A(i) == 0) any_zero[group] = true;
    if (A(i) > max[group]) argmax[group] = position;
    max[group] = std::max<int64_t>(max[group], A(i));
  }
  for (int i = 0; i < groups; ++i) {
    mean[i] = valid[i] ? static_cast<double>(sum[i]) / static_cast<double>(count[i]) : NAN;
  }
  if (std::ranges::count(count, 0) == 0) valid.clear();

  ASSERT_TRUE(reply.status.ok()) << reply.status.error_message();
  ASSERT_EQ(reply.results.size(), 5);
  for (const v1::Result& result : reply.results) {
    EXPECT_THAT(result.shape(), ElementsAreArray(test.shape));
  }
  EXPECT_THAT(reply.results[0].int_values(), ElementsAreArray(sum));
  EXPECT_THAT(reply.results[0].valid(), IsEmpty());
  EXPECT_THAT(reply.results[1].float_values(), Pointwise(NanSensitiveDoubleEq(), mean));
  EXPECT_THAT(reply.results[1].valid(), ElementsAreArray(valid));
  EXPECT_THAT(reply.results[2].int_values(), ElementsAreArray(argmax));
  EXPECT_THAT(reply.results[2].valid(), ElementsAreArray(valid));
  EXPECT_THAT(reply.results[3].bool_values(), ElementsAreArray(any_zero));
  EXPECT_THAT(reply.results[4].float_values(), ElementsAreArray(dot));
}

// Which inputs travel in chunks, and whether those leave their first axis open.
struct Delivery {
  bool a, b, index, open;
  int chunk;  // Elements.
};

Parts Streamed(const Case& test, const Delivery& how) {
  v1::ReduceRequest header = Inline(test);
  const auto detach = [&](bool wanted, v1::Input* input) {
    if (!wanted) return std::string();
    std::string data = input->data();
    if (input->has_ints()) {
      data = Pack(Ints(input->ints().values().begin(), input->ints().values().end()));
      input->set_dtype(v1::DATA_TYPE_I64);
    }
    input->mutable_streamed();
    if (how.open && input->has_shape()) input->mutable_shape()->set_dims(0, -1);
    return data;
  };
  const std::string a = detach(how.a, header.mutable_a());
  const std::string b = detach(how.b, header.mutable_b());
  v1::Grouping& by = *header.mutable_grouping();
  const std::string offsets = by.has_offsets() ? detach(how.index, by.mutable_offsets()) : "";
  const std::string keys =
      by.has_keys() ? detach(how.index, by.mutable_keys()->mutable_keys()) : "";
  if (!keys.empty()) by.mutable_keys()->set_groups(5);

  const auto slice = [](const std::string& data, size_t width, size_t begin, size_t end) {
    return data.empty() ? "" : data.substr(begin * width, (end - begin) * width);
  };
  Parts parts = {Header(header)};
  if (!offsets.empty()) {
    parts.push_back(OffsetsChunk(slice(offsets, offsets.size() / 4, 0, 1)));
    parts.push_back(Chunk(""));
    parts.push_back(OffsetsChunk(slice(offsets, offsets.size() / 4, 1, 4)));
  }
  const int columns = std::max(test.columns, 1);
  const int step = how.a || how.b ? how.chunk : how.chunk * columns;  // Keys alone are whole rows.
  for (int begin = 0; begin < kSize; begin += step) {
    const int end = std::min(begin + step, kSize);
    parts.push_back(KeysChunk(slice(keys, 2, begin / columns, (end - 1) / columns + 1),
                              slice(a, 4, begin, end)));
    parts.back().mutable_chunk()->set_b(slice(b, 1, begin, end));
  }
  return parts;
}

TEST_P(GroupedTest, UnaryAndBatch) {
  const std::vector<Case> cases = Cases();
  std::vector<v1::ReduceRequest> batch;
  for (const Case& test : cases) {
    SCOPED_TRACE(test.grouping.DebugString());
    Check(test, caller().Reduce(Inline(test)));
    batch.push_back(Inline(test));
    batch.push_back(SumOf({1, 2}));
  }
  const std::vector<Reply> replies = caller().Batch(batch);
  ASSERT_EQ(replies.size(), batch.size());
  for (size_t i = 0; i < cases.size(); ++i) {
    Check(cases[i], replies[2 * i]);
    EXPECT_EQ(replies[2 * i + 1].value(), 3);
  }
}

TEST_P(GroupedTest, StreamsMixTheirInputsAndAreCutAnywhere) {
  for (const Case& test : Cases()) {
    for (int bits = 0; bits < 16; ++bits) {
      for (const int chunk : {1, 7, 25}) {
        SCOPED_TRACE(::testing::Message() << test.grouping.DebugString() << bits << ", " << chunk);
        const Delivery how = {(bits & 1) != 0, (bits & 2) != 0, (bits & 4) != 0, bits >= 8, chunk};
        Check(test, caller().Stream(Streamed(test, how)));
        if (HasFailure()) return;
      }
    }
  }
}

// A sum of these four.
v1::ReduceRequest Four(const std::string& grouping) {
  return Request("operations: OPERATION_SUM a { ints { values: [1, 2, 4, 8] } } grouping {" +
                 grouping + "}");
}

std::string Keys(const std::string& values, const std::string& rest = "") {
  return "keys { keys { ints { values: [" + values + "] } } " + rest + "}";
}

std::string Offsets(const std::string& values) {
  return "offsets { ints { values: [" + values + "] } }";
}

v1::ReduceRequest FourWithU64(bool keys, const std::vector<uint64_t>& values) {
  v1::ReduceRequest request = Four("");
  v1::Grouping& by = *request.mutable_grouping();
  v1::Input& input = keys ? *by.mutable_keys()->mutable_keys() : *by.mutable_offsets();
  input.set_dtype(v1::DATA_TYPE_U64);
  input.set_data(Pack(values));
  return request;
}

TEST_P(GroupedTest, GroupsDefaultToTheLargestKeyPlusOne) {
  const auto sums = [&](const v1::ReduceRequest& request) {
    const Reply reply = caller().Reduce(request);
    return reply.status.ok() ? reply.results[0].int_values() : v1::Result().int_values();
  };
  EXPECT_THAT(sums(Four(Keys("2, 0, 2, 0"))), ElementsAre(10, 0, 5));
  EXPECT_THAT(sums(Four(Keys("2, 0, 2, 0", "groups: 4"))), ElementsAre(10, 0, 5, 0));
  EXPECT_THAT(sums(FourWithU64(true, {0, 1, 1, 1})), ElementsAre(1, 14));
}

TEST_P(GroupedTest, ResultWithNoGroupsStillComes) {
  const std::string empty = "operations: [OPERATION_SUM, OPERATION_ANY] a { ints {} } grouping {";
  for (const std::string& by : {Keys(""), Offsets("0"), std::string("block: 4")}) {
    const v1::ReduceRequest request = Request(empty + by + "}");
    for (const Reply& reply : {caller().Reduce(request), caller().Stream({Header(request)})}) {
      ASSERT_EQ(reply.results.size(), 2) << by << reply.status.error_message();
      EXPECT_THAT(reply.results[0].shape(), ElementsAre(0));
      EXPECT_THAT(reply.results[0].int_values(), IsEmpty());
      EXPECT_EQ(reply.results[1].dtype(), v1::DATA_TYPE_BOOL);
    }
  }
}

TEST_P(GroupedTest, BadGroupingsFailTheSameWayInEveryCall) {
  const std::vector<std::pair<v1::ReduceRequest, std::string>> cases = {
      {Four(""), "the grouping is empty"},
      {Four("axes { axes: 1 }"), "no axis 1"},
      {Four("block: 0"), "block size must be positive"},
      {Four("keys {}"), "input keys is missing"},
      {Four("keys { keys { floats { values: [0, 0, 0, 0] } } }"), "keys must be integers, not f64"},
      {Four(Keys("0, 0, 0")), "the keys are [3] and the input is [4]"},
      {Four("keys { keys { ints { values: [0, 0, 0, 0] } shape { dims: [4, 1] } } }"),
       "the keys are [4, 1] and the input is [4]"},
      {Four(Keys("0, 0, 0, 0", "groups: -1")), "groups must not be negative"},
      {Four(Keys("0, 3, 9, -1", "groups: 3")), "key at position 1 is 3,"},
      {Four(Keys("0, 3, -9, -1")), "key at position 2 is -9,"},
      {Four(Keys("-4, -3, -2, -1")), "key at position 0 is -4, which is outside [0, 0)"},
      {Four(Keys("0, 9223372036854775807, 1, 1")), "key at position 1 is 9223372036854775807,"},
      {FourWithU64(true, {0, 1, UINT64_MAX, 1}), "key at position 2 is 18446744073709551615,"},
      {Four("offsets { dtype: DATA_TYPE_BOOL data: 'x' }"), "offsets must be integers, not bool"},
      {Four("offsets { ints { values: [0, 4] } shape { dims: [1, 2] } }"), "shape is [1, 2]"},
      {Four(Offsets("")), "no offsets"},
      {Four(Offsets("-1, 2")), "offset at position 0 is negative: -1"},
      {Four(Offsets("0, 3, 2, 1")), "offset at position 2 is 2,"},
      {Four(Offsets("0, 5, 2")), "offset at position 1 is 5,"},
      {FourWithU64(false, {0, 1, UINT64_MAX}), "offset at position 2 is 18446744073709551615,"},
      {FourWithU64(false, {2, 1, UINT64_MAX}), "offset at position 1 is 1,"},
      {Request("operations: OPERATION_SUM a { floats { values: [1, 2, nan] } } "
               "options { nan_policy: NAN_POLICY_ERROR } grouping { block: 2 }"),
       "NaN at position 2"},
  };
  for (const auto& [request, cause] : cases) {
    EXPECT_TRUE(Failed(caller().Reduce(request).status, kInvalid, cause));
    EXPECT_TRUE(Failed(caller().Stream({Header(request)}).status, kInvalid, cause));
    const std::vector<Reply> batch = caller().Batch({SumOf({1}), request, Four("block: 2")});
    ASSERT_EQ(batch.size(), 3) << cause;
    EXPECT_EQ(batch[0].value(), 1);
    EXPECT_TRUE(Failed(batch[1].status, kInvalid, cause));
    ASSERT_EQ(batch[2].results.size(), 1) << cause;
    EXPECT_THAT(batch[2].results[0].int_values(), ElementsAre(3, 12));
    EXPECT_EQ(budget().used(), 0) << cause;
  }
}

TEST_P(GroupedTest, BadStreams) {
  const auto bytes = [](const std::string& dims) {
    return "{ dtype: DATA_TYPE_U8 streamed {} shape { dims: [" + dims + "] } }";
  };
  const auto header = [&](const std::string& dims, const std::string& grouping) {
    return Header(
        Request("operations: OPERATION_SUM a " + bytes(dims) + "grouping {" + grouping + "}"));
  };
  const std::string keys = "keys { groups: 4 keys " + bytes("-1") + "}";
  const auto keyed = header("-1, 2", keys);
  const auto only_keys = Header(Four(keys));
  const auto segmented = header("-1", "offsets " + bytes("-1"));
  const auto two_offsets = header("-1", "offsets " + bytes("2"));
  v1::ReduceStreamRequest both = OffsetsChunk("\1");
  both.mutable_chunk()->set_a("x");
  const std::vector<std::pair<Parts, std::string>> cases = {
      {{header("-1", "keys { keys " + bytes("-1") + "}")}, "streamed keys need `groups`"},
      {{header("-1, 2", "keys { groups: 1 keys " + bytes("-1, 3") + "}")},
       "the keys are [-1, 3] and the input is [-1, 2]"},
      {{header("-1, 4", "keys { groups: 1 keys " + bytes("4611686018427387904") + "}")},
       "overflows"},
      {{keyed, KeysChunk("\1", "xxx")}, "has 1 keys, but its elements touch 2 rows"},
      {{keyed, KeysChunk("\1")}, "has 1 keys, but its elements touch 0 rows"},
      {{keyed, KeysChunk("\1", "x"), KeysChunk("\2", "x")}, "key at position 0 differs"},
      {{keyed, KeysChunk("\1\1", "xxx"), KeysChunk("\1\7", "xxx"), KeysChunk("\6", "xx")},
       "key at position 2 is 7,"},
      {{keyed, KeysChunk("\1\1", "xxx")}, "needs a multiple of 2"},
      {{only_keys, KeysChunk("\1\1\1")}, "ended early: it had 3 keys"},
      {{only_keys, KeysChunk("\1\1\1"), KeysChunk("\1\1")}, "runs long: it has reached 5 keys"},
      {{header("-1", Keys("0, 0")), Chunk("xxx")}, "runs long"},
      {{header("-1", Keys("0, 0")), Chunk("x")}, "ended early"},
      {{header("-1", Keys("0")), KeysChunk("\1", "x")}, "input keys has 1 bytes, but the header"},
      {{SumHeader(), OffsetsChunk("\1")}, "input offsets has 1 bytes, but the header"},
      {{segmented}, "no offsets"},
      {{segmented, both}, "offsets must come first"},
      {{segmented, OffsetsChunk("\1"), Chunk("x"), OffsetsChunk("\2")}, "offsets must come first"},
      {{segmented, OffsetsChunk("\1\3"), OffsetsChunk("\2"), Chunk("xxx")}, "position 2 is 2,"},
      {{segmented, OffsetsChunk("\1\3\4"), Chunk("xx")}, "offset at position 1 is 3,"},
      {{two_offsets, OffsetsChunk("\1"), Chunk("x")}, "offsets ended early: there were 1"},
      {{two_offsets, OffsetsChunk("\1\1\1")}, "runs long: it has reached 3 offsets"},
      {{keyed, KeysChunk("\1", "xx"), keyed}, "second header"},
  };
  for (const auto& [parts, cause] : cases) {
    EXPECT_TRUE(Failed(caller().Stream(parts).status, kInvalid, cause));
    EXPECT_EQ(budget().used(), 0) << cause;
  }
  EXPECT_TRUE(Failed(caller().Reduce(only_keys.header()).status, kInvalid, "streaming call"));
}

}  // namespace
}  // namespace warpfold::test
