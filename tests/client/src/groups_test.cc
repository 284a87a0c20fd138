// Groupings in the library: against a real server, and on the wire.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "client/src/wire/chunker.h"
#include "client/src/wire/result_joiner.h"
#include "tests/client/fake_server.h"
#include "tests/client/src/samples.h"
#include "tests/client/support.h"
#include "tests/server/test_server.h"
#include "warpfold/client.h"
#include "warpfold/v1/reduction.pb.h"

namespace warpfold::test {
namespace {

template <typename Key>
Doubles ScatterAdd(const std::vector<float>& values, const std::vector<Key>& keys, size_t groups) {
  const size_t width = values.size() / keys.size();
  Doubles sums(groups * width);
  for (size_t i = 0; i < values.size(); ++i) sums[keys[i / width] * width + i % width] += values[i];
  return sums;
}

class GroupsTest : public testing::Test {
 protected:
  template <typename... Key>
  void CheckKeysAndOffsetsOf() {
    const auto check = [this]<typename T>(const std::vector<T>& keys,
                                          const std::vector<T>& offsets) {
      EXPECT_EQ(client_.Sums(six_, ByKeys{keys}).value(), (Doubles{7, 0, 4, 10}));
      EXPECT_EQ(client_.Sums(six_, ByOffsets{offsets}).value(), (Doubles{5, 0, 9}));
    };
    (check(std::vector<Key>{3, 0, 3, 2, 0, 3}, std::vector<Key>{1, 3, 3, 5}), ...);
  }

  const std::vector<float> six_ = {1, 2, 3, 4, 5, 6};
  TestServer server_;
  const Client client_ = Client::Connect(server_.address()).value();
};

TEST_F(GroupsTest, ValidateNamesTheFault) {
  const auto check = [this](const Grouping& grouping) {
    return Validate({.ops = {Op::kSum}, .a = ArrayView(six_, {2, 3}), .grouping = grouping});
  };
  const std::vector<int> three(3);
  const std::vector<int> none;
  EXPECT_TRUE(Refused(check(ByAxes{{-3}}), "no axis -3 in an input of rank 2"));
  EXPECT_TRUE(Refused(check(ByAxes{{2}}), "no axis 2"));
  EXPECT_TRUE(Refused(check(ByAxes{{1, -1}}), "axis 1 is listed twice"));
  EXPECT_TRUE(Refused(check(ByBlock{0}), "must be positive, but it is 0"));
  EXPECT_TRUE(Refused(check(ByOffsets{six_}), "offsets must be integers, not f32"));
  EXPECT_TRUE(Refused(check(ByOffsets{ArrayView(three, {3, 1})}), "one axis"));
  EXPECT_TRUE(Refused(check(ByOffsets{none}), "there are no offsets"));
  EXPECT_TRUE(Refused(check(ByKeys{six_}), "keys must be integers"));
  EXPECT_TRUE(Refused(check(ByKeys{three}), "the keys are [3] and the input is [2, 3]"));
  EXPECT_TRUE(Refused(check(ByKeys{ArrayView(three, {1, 1, 3})}), "leading axes"));
  EXPECT_TRUE(Refused(check(ByKeys{ArrayView(three, {2})}), "needs 8 bytes"));
  EXPECT_TRUE(Refused(check(ByKeys{std::span(three).first(2), -1}), "groups must not be negative"));
  PieceSource source(DType::kI32, {3}, BytesOf(three), {});
  EXPECT_TRUE(Refused(client_.Sums(source, ByKeys{source}).status(), "both inputs"));
}

TEST_F(GroupsTest, EachGroupingShapesItsResult) {
  const ArrayView table(six_, {2, 3});
  const Ints keys = {2, 0};
  const Ints offsets = {0, 2};
  const std::vector<std::tuple<Grouping, Shape, Doubles>> cases = {
      {{}, {}, {21}},
      {ByAxes{{0}}, {3}, {5, 7, 9}},
      {ByAxes{{-1}}, {2}, {6, 15}},
      {ByAxes{{1, 0}}, {}, {21}},
      {ByAxes{}, {2, 3}, {1, 2, 3, 4, 5, 6}},
      {ByBlock{4}, {2}, {10, 11}},
      {ByOffsets{offsets}, {1, 3}, {5, 7, 9}},
      {ByKeys{keys}, {3, 3}, {4, 5, 6, 0, 0, 0, 1, 2, 3}},
      {ByKeys{keys, 4}, {4, 3}, {4, 5, 6, 0, 0, 0, 1, 2, 3, 0, 0, 0}}};
  for (const auto& [grouping, shape, sums] : cases) {
    PieceSource streamed(DType::kF32, {kUnknownLength, 3}, BytesOf(six_), {});
    for (const Input& a : {Input(table), Input(streamed)}) {
      const Reply reply =
          client_.ReduceAsync({.ops = {Op::kSum}, .a = a, .grouping = grouping}).get().value();
      EXPECT_EQ(reply.results[0].shape(), shape);
      EXPECT_EQ(ValuesOf<double>(reply.results[0]), sums);
      EXPECT_EQ(client_.Sum(reply.results[0].view()).value(), 21);
    }
  }
}

TEST_F(GroupsTest, KeysAndOffsetsHaveAnyIntegerType) {
  CheckKeysAndOffsetsOf<int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>();
}

TEST_F(GroupsTest, KeysStreamWithRowsOfAnyWidth) {
  // A chunk has room for 262144 of these values.
  for (const int64_t width : {1, 3, 262143, 262144, 262145, 524288, 600001}) {
    SCOPED_TRACE(width);
    const int64_t rows = std::max<int64_t>(400000 / width, 3);
    const auto values = Scattered<float>(rows * width, 1000);
    const auto keys = Scattered<int16_t>(rows, width > 3 ? 2 : 500);
    const Doubles expected = ScatterAdd(values, keys, std::ranges::max(keys) + 1);
    const ArrayView table(values, {rows, width});
    EXPECT_TRUE(client_.Sums(table, ByKeys{keys}).value() == expected);
    PieceSource a(DType::kF32, {kUnknownLength, width}, BytesOf(values), {});
    PieceSource by(DType::kI16, {kUnknownLength}, BytesOf(keys), {.rewindable = true});
    EXPECT_TRUE(client_.Sums(a, ByKeys{by}).value() == expected);
  }
}

TEST_F(GroupsTest, EmptyArraysHaveEmptyGroups) {
  const std::vector<float> nothing;
  const Ints no_keys;
  EXPECT_EQ(client_.Sums(nothing, ByKeys{no_keys}).value(), Doubles{});
  EXPECT_EQ(client_.Sums(nothing, ByKeys{no_keys, 200000}).value(), Doubles(200000));
  EXPECT_EQ(client_.Sums(nothing, ByBlock{4}).value(), Doubles{});
  const Ints keys(200000);
  EXPECT_EQ(client_.Sums(ArrayView(nothing, {200000, 0}), ByKeys{keys}).value(), Doubles{});
}

TEST(GroupsOnTheWireTest, TheKeysOfEmptyRowsAreStreamed) {
  const Ints keys(200000);
  const Request request = {.ops = {Op::kSum},
                           .a = ArrayView(std::span<float>(), {200000, 0}),
                           .grouping = ByKeys{keys, 1}};
  internal::Lender lender;
  internal::Chunker chunker(request, lender);
  size_t sent = 0;
  for (auto chunk = chunker.Next(); chunk.value().bytes() > 0; chunk = chunker.Next()) {
    sent += chunk->keys.size();
  }
  EXPECT_EQ(sent, BytesOf(keys).size());
}

TEST_F(GroupsTest, OffsetsSpanChunks) {
  // The first count fills two chunks exactly.
  for (const int64_t count : {262144, 300000}) {
    const auto values = Scattered<float>(2 * count, 1000);
    Ints offsets(count);
    Doubles expected(count - 1);
    for (int64_t i = 0; i < count; ++i) offsets[i] = 2 * i + 1;
    for (int64_t i = 0; i + 1 < count; ++i) expected[i] = values[2 * i + 1] + values[2 * i + 2];
    PieceSource source(DType::kI64, {kUnknownLength}, BytesOf(offsets), {});
    EXPECT_TRUE(client_.Sums(values, ByOffsets{offsets}).value() == expected);
    EXPECT_TRUE(client_.Sums(values, ByOffsets{source}).value() == expected);
  }
}

TEST_F(GroupsTest, ASmallInputMayHaveLargeResults) {
  const std::vector<int32_t> keys = {0, 599999, 0, 300000, 0, 0};
  const Reply reply = client_
                          .Reduce({.ops = {Op::kMean, Op::kArgmax, Op::kAny, Op::kDot},
                                   .a = six_,
                                   .b = six_,
                                   .grouping = ByKeys{keys}})
                          .value();
  for (const Result& result : reply.results) ASSERT_EQ(result.shape(), Shape{600000});
  Ints valid;
  for (int64_t i = 0; i < 600000; ++i) {
    if (!reply.results[0].is_null(i)) valid.push_back(i);
  }
  EXPECT_EQ(valid, (Ints{0, 300000, 599999}));
  EXPECT_EQ(reply.results[0].As<double>(0).value(), 3.75);
  EXPECT_TRUE(std::isnan(reply.results[0].values<double>()[1]));
  EXPECT_EQ(reply.results[1].As<int64_t>(300000).value(), 3);
  EXPECT_EQ(reply.results[1].values<int64_t>()[1], -1);
  EXPECT_EQ(std::ranges::count(reply.results[2].values<uint8_t>(), 1), 3);
  EXPECT_EQ(reply.results[3].As<double>(599999).value(), 4);
  EXPECT_EQ(reply.execution.backend, "cpu");
}

TEST_F(GroupsTest, ABatchKeepsItsResultsWithinAMessage) {
  const Ints keys = {0, 1, 0, 1, 0, 7};
  std::vector<Request> requests(12,
                                {.ops = {Op::kMax}, .a = six_, .grouping = ByKeys{keys, 100000}});
  requests[3].grouping = ByKeys{keys, 7};
  requests[5].grouping = ByKeys{keys, 600000};
  const BatchReply replies = client_.ReduceBatchAsync(requests).get();
  EXPECT_TRUE(Refused(replies[3].status(), "position 5"));
  for (size_t i = 0; i < replies.size(); ++i) {
    if (i == 3) continue;
    EXPECT_EQ(replies[i].value().results[0].size(), i == 5 ? 600000U : 100000U);
    EXPECT_EQ(replies[i].value().results[0].As<double>(1).value(), 4);
  }
}

TEST_F(GroupsTest, BadKeysAreNamed) {
  const std::vector<float> values(400000);
  Ints keys(400000);
  const auto check = [&](const Input& input, std::optional<int64_t> groups = std::nullopt) {
    return client_.Sums(values, ByKeys{input, groups}).status();
  };
  PieceSource once(DType::kI64, {400000}, BytesOf(keys), {});
  EXPECT_TRUE(Refused(check(once), "need the number of groups"));
  EXPECT_TRUE(check(once, 1).ok());
  PieceSource few(DType::kI64, {kUnknownLength}, BytesOf(keys).first(80), {});
  EXPECT_TRUE(Refused(check(few, 1), "the keys end after 10 rows"));
  PieceSource many(DType::kI32, {kUnknownLength}, BytesOf(keys), {});
  EXPECT_TRUE(Refused(check(many, 1), "the array ends after 400000 rows"));
  keys[345678] = keys[345679] = -2;
  EXPECT_TRUE(Refused(check(keys), "key -2 at position 345678 is negative"));
  EXPECT_TRUE(Refused(check(keys, 1), "345678"));
  EXPECT_TRUE(
      Refused(check(ArrayView(DType::kU64, {400000}, BytesOf(keys))), "345678 is too large"));
  keys[345678] = keys[345679] = int64_t{1} << 40;
  EXPECT_TRUE(Fails(check(keys), absl::StatusCode::kResourceExhausted));
}

TEST_F(GroupsTest, AFilterExcusesTheKeysOfTheRowsThatItDrops) {
  const auto sum = [&](const Ints& keys, const std::vector<uint8_t>& kept) {
    return client_.Reduce(
        {.ops = {Op::kSum}, .a = six_, .grouping = ByKeys{keys}, .where = Where{kept}});
  };
  const Ints padded = {0, -1, 1, INT64_MAX, 0, 2};
  EXPECT_EQ(ValuesOf<double>(sum(padded, {1, 0, 1, 0, 1, 0}).value().results[0]),
            (Doubles{6, 3, 0}));
  EXPECT_TRUE(Refused(sum(padded, {1, 1, 1, 0, 1, 0}).status(), "key at position 1 is -1"));
  EXPECT_EQ(sum(Ints(6, -1), {0, 0, 0, 0, 0, 0}).value().results[0].shape(), Shape{0});
}

TEST_F(GroupsTest, ANullIntegerNeverReadsAsZero) {
  const Ints values = {4, 7};
  const Ints keys = {0, 2};
  for (const Op op : {Op::kMin, Op::kMax, Op::kTopk}) {
    const auto ask = [&](const Grouping& by) {
      return client_.Reduce({.ops = {op}, .a = values, .grouping = by, .options = {.k = 1}})
          .value()
          .results.at(0);
    };
    const Result result = ask(ByKeys{keys});
    EXPECT_EQ(result.As<int64_t>(2).value(), 7);
    EXPECT_TRUE(result.is_null(1));
    EXPECT_EQ(result.CheckPlain(),
              absl::FailedPreconditionError(
                  std::string(Name(op)) +
                  " is null for 1 of 3 values, and an array of i64 cannot hold a null"));
    EXPECT_TRUE(Result(result).TakeValues<int64_t>().empty());
    EXPECT_TRUE(Refused(client_.Sum(result.view()).status(), "the data has 0"));

    const Result full = ask(ByBlock{1});
    EXPECT_EQ(full.CheckPlain(), absl::OkStatus());
    EXPECT_EQ(ValuesOf<int64_t>(full), values);
  }
}

TEST(GroupsOnTheWireTest, ChunksBorrowTheCallersMemoryAndStartAfreshOnRewind) {
  const std::vector<uint8_t> values(3 << 20);
  const Ints integers(3 << 20);
  for (const Grouping& grouping : {Grouping(ByKeys{integers, 1}), Grouping(ByOffsets{integers})}) {
    const Request request = {.ops = {Op::kSum}, .a = values, .grouping = grouping};
    internal::Lender lender;
    internal::Chunker chunker(request, lender);
    for (int pass = 0; pass < 2; ++pass) {
      size_t sent = 0;
      for (auto chunk = chunker.Next(); chunk.value().bytes() > 0; chunk = chunker.Next()) {
        EXPECT_LE(chunk->bytes(), internal::kChunkBytes);
        const grpc::Slice& slice = chunk->keys.size() > 0 ? chunk->keys : chunk->offsets;
        if (slice.size() == 0) continue;
        EXPECT_EQ(static_cast<const void*>(slice.begin()), &integers[sent]);
        sent += slice.size() / sizeof(int64_t);
      }
      EXPECT_EQ(sent, integers.size());
      EXPECT_TRUE(chunker.Rewind());
    }
    EXPECT_TRUE(lender.all_returned());
  }
}

// The fake ignores groupings, as a server that predates them would.
TEST(GroupsOnTheWireTest, TheResultsSizeChoosesTheMethodAndTheirShapeIsChecked) {
  const FakeServer server({});
  const Client client = Client::Connect(server.address()).value();
  for (const int64_t key : {9, 999999}) {
    const Ints keys = {key};
    EXPECT_TRUE(Fails(client.Sums(keys, ByKeys{keys}).status(), absl::StatusCode::kInternal,
                      "shape [], not [" + std::to_string(key + 1) + "]"));
  }
  EXPECT_EQ(server.Calls().at(0).method, "Reduce");
  EXPECT_EQ(server.Calls().at(1).method, "ReduceStream");
}

// The values from `first` up to `end` of a result that counts from 0 to 5.
v1::Result Piece(int first, int end, const std::vector<bool>& valid = {}) {
  v1::Result piece;
  piece.set_operation(v1::OPERATION_MAX);
  piece.set_dtype(v1::DATA_TYPE_I64);
  piece.add_shape(6);
  piece.set_first(first);
  for (int i = first; i < end; ++i) piece.add_int_values(i);
  for (const bool flag : valid) piece.add_valid(flag);
  return piece;
}

absl::StatusOr<std::vector<Result>> Join(const std::vector<v1::Result>& pieces) {
  internal::ResultJoiner joiner;
  for (const v1::Result& piece : pieces) {
    if (absl::Status status = joiner.Add(piece); !status.ok()) return status;
  }
  return std::move(joiner).Finish();
}

TEST(JoinerTest, JoinsPiecesWithAndWithoutNulls) {
  const auto results =
      Join({Piece(0, 2), Piece(2, 4, {true, false}), Piece(4, 6), Piece(0, 6)}).value();
  ASSERT_EQ(results.size(), 2U);
  for (int64_t i = 0; i < 6; ++i) {
    EXPECT_EQ(results[0].value(i), i == 3 ? Value() : Value(i));
    EXPECT_EQ(results[1].value(i), Value(i));
  }
}

TEST(JoinerTest, RefusesPiecesThatDoNotFit) {
  std::vector<v1::Result> changed(4, Piece(2, 6));
  changed[0].set_operation(v1::OPERATION_MIN);
  changed[1].set_dtype(v1::DATA_TYPE_F64);
  changed[2].add_shape(1);
  changed[3] = Piece(0, 2);
  changed[3].set_shape(0, int64_t{1} << 60);
  const std::vector<std::pair<std::vector<v1::Result>, std::string>> cases = {
      {{Piece(0, 2)}, "does not fill"},
      {{Piece(0, 2), Piece(0, 6)}, "does not fill"},
      {{changed[3]}, "does not fill"},
      {{Piece(2, 6)}, "does not follow"},
      {{Piece(0, 2), Piece(3, 6)}, "does not follow"},
      {{Piece(0, 3), Piece(2, 6)}, "does not follow"},
      {{Piece(0, 6), Piece(6, 6)}, "does not follow"},
      {{Piece(0, 2), changed[0]}, "does not follow"},
      {{Piece(0, 2), changed[1]}, "does not follow"},
      {{Piece(0, 2), changed[2]}, "does not follow"},
      {{Piece(0, 2), Piece(2, 7)}, "overflows"},
      {{Piece(0, 6, {false})}, "validity"}};
  for (const auto& [pieces, words] : cases) {
    EXPECT_TRUE(Fails(Join(pieces).status(), absl::StatusCode::kInternal, words)) << words;
  }
}

}  // namespace
}  // namespace warpfold::test
