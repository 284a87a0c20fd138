// What a grouped reduction refuses, and what it says.

#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/kernels/conformance/group_harness.h"

namespace warpfold::test {
namespace {

using core::ByKeys;
using core::ByOffsets;

constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();
constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
constexpr auto kExhausted = absl::StatusCode::kResourceExhausted;

class GroupFaults : public GroupTest {
 protected:
  Sample Values(const Arrangement& input) {
    return Draw({.generator = "normal", .a = DType::kF32, .size = input.size()});
  }

  // The message must name each of the numbers, however the input arrives.
  template <typename... Numbers>
  void ExpectInvalid(const Arrangement& input, Numbers... numbers) {
    const Sample sample = Values(input);
    for (const Feed& feed : UsualFeeds(input)) {
      const absl::Status status = Reduce(input, sample, {Op::kSum, Op::kArgmax}, {}, feed).status();
      EXPECT_EQ(status.code(), kInvalid) << input.Describe() << ": " << status;
      EXPECT_EQ((CompareError(status, kInvalid, absl::StrCat(numbers)) + ... + std::string()), "")
          << input.Describe();
      EXPECT_EQ(budget().used(), 0);
    }
  }

  // A fault must leave the workers fit for the next request.
  void TearDown() override {
    if (!IsSkipped() && !HasFatalFailure()) {
      SetLimit(int64_t{1} << 30);
      const Arrangement input = Keyed({1, 0, 1}, 2);
      Check(input, Values(input), {{Op::kSum}});
    }
    GroupTest::TearDown();
  }

  void CheckFirstBadKey(int64_t rows) {
    for (const int64_t columns : {1, 3}) {
      std::vector<int64_t> keys(rows, 2);
      const int64_t first = Between(random(), rows / 4, rows / 2);
      for (int64_t row = first; row < rows; row += Between(random(), 1, 3)) keys[row] = rows + row;
      ExpectInvalid(Keyed(keys, 5, columns), first, rows + first);
    }
  }

  // Groups meet their NaNs in another order than the input's.
  void CheckFirstNan(int64_t length) {
    for (const Arrangement& input : EachGrouping(6, length, random())) {
      const DType dtype = AnyOf(kTunedTypes);
      Sample sample = Draw({"normal", dtype, dtype, Relation::kIndependent, input.size()});
      for (int i = 0; i < 8; ++i) {
        const int64_t index = Between(random(), input.size() / 3, input.size() - 1);
        (i % 2 == 0 ? sample.a : *sample.b).patterns[index] = Format(dtype).Encode(NAN);
      }
      Check(input, sample, {{Op::kDot}}, {.nan = NanPolicy::kError});
      sample.b.reset();
      Check(input, sample, {{Op::kCount}}, {.nan = NanPolicy::kError});
    }
  }
};
using GroupLargeFaults = GroupFaults;
WARPFOLD_ON_EACH_BACKEND(GroupFaults);
WARPFOLD_ON_EACH_BACKEND(GroupLargeFaults);

TEST_P(GroupFaults, KeysOutOfRange) {
  for (const int64_t key : Shape{-1, 7, (int64_t{1} << 32) + 1, int64_t{1} << 61, kMost, kLeast}) {
    ExpectInvalid(Keyed({0, 1, 2, 6, key, 0}, 7), 4, key);
  }
  ExpectInvalid(Keyed({9, 1}, 7, 3), 0, 9);
  ExpectInvalid(Keyed({0}, 0), 0);
  ExpectInvalid({{2, 3, 2}, ByKeys{.rank = 2, .groups = 2}, {0, 1, 0, 1, 1, 8}}, 5, 8);
  ExpectInvalid({{2, 3}, ByKeys{.rank = 0, .groups = 2}, {8}}, 8);
}

// Read as unsigned, a negative i8 or i16 would be in range.
TEST_P(GroupFaults, BadKeysKeepTheirType) {
  for (const DType dtype : {DType::kI8, DType::kI16, DType::kI32}) {
    ExpectInvalid(Keyed({0, 1, 1, -100}, 70'000, 1, dtype), 3, -100);
  }
  for (const DType dtype : {DType::kU8, DType::kU16, DType::kU32, DType::kU64}) {
    for (const uint64_t key : {Format(dtype).sign_bit(), Format(dtype).largest()}) {
      ExpectInvalid(Keyed({0, 1, 1, static_cast<int64_t>(key)}, 100, 1, dtype), 3, key);
    }
  }
}

TEST_P(GroupFaults, TheFirstBadKeyIsNamed) { CheckFirstBadKey(1000); }

TEST_P(GroupLargeFaults, TheFirstBadKeyIsNamed) {
  for (int round = 0; round < 20; ++round) CheckFirstBadKey(Between(random(), 20, 5000));
  CheckFirstBadKey(1'000'000);
}

TEST_P(GroupFaults, KeysThatDoNotSuit) {
  const core::Query query{.ops = {Op::kSum}};
  for (const ByKeys& by : {ByKeys{DType::kF32, 1, 2}, ByKeys{DType::kI64, 3, 2},
                           ByKeys{DType::kI64, -1, 2}, ByKeys{DType::kI64, 1, -1}}) {
    EXPECT_EQ(Start(query, {4, 3}, by).status().code(), kInvalid) << Arrangement{{}, by}.Describe();
  }
}

// The rows of an open shape are known only at the end.
TEST_P(GroupFaults, BadOffsets) {
  for (const Shape& shape : {Shape{20}, {20, 3}}) {
    ExpectInvalid({shape, ByOffsets{{-7, 5}}}, 0, -7);
    ExpectInvalid({shape, ByOffsets{{0, 5, kLeast}}}, 2, kLeast);
    ExpectInvalid({shape, ByOffsets{{0, 9, 12, 11, 6, 20}}}, 3, 11);
    ExpectInvalid({shape, ByOffsets{{0, 9, 20, 21, 22}}}, 3, 21);
    ExpectInvalid({shape, ByOffsets{{0, 9, kMost}}}, 2, kMost);
    ExpectInvalid({shape, ByOffsets{{21}}}, 0, 21);
    ExpectInvalid({shape, ByOffsets{}});
  }
  ExpectInvalid({{0}, ByOffsets{{0, 0, 7}}}, 2, 7);
  ExpectInvalid({{}, ByOffsets{{0, 1}}});
}

TEST_P(GroupFaults, BadAxes) {
  for (const int64_t axis : Shape{3, -4, kMost, kLeast}) {
    ExpectInvalid({{5, 6, 7}, ByAxes{{0, axis}}}, axis);
  }
  ExpectInvalid({{5, 6, 7}, ByAxes{{1, 0, 1}}}, 1);
  ExpectInvalid({{5, 6, 7}, ByAxes{{2, -1}}});
  ExpectInvalid({{}, ByAxes{{0}}}, 0);
}

TEST_P(GroupFaults, BadBlocks) {
  for (const int64_t size : Shape{0, -3, kLeast}) ExpectInvalid({{10}, ByBlock{size}}, size);
}

TEST_P(GroupFaults, TheFirstNanIsNamed) { CheckFirstNan(6); }

TEST_P(GroupLargeFaults, TheFirstNanIsNamed) {
  for (const int64_t length : Shape{2, 30, 100, 600, Window(1) + 2}) CheckFirstNan(length);
}

TEST_P(GroupFaults, NanOutsideEverySegmentIsNoFault) {
  for (const int64_t columns : {1, 3}) {
    const Arrangement input = Segmented({2, 0, Window(columns) + 1, 40}, columns, 9);
    Sample sample = Draw({.generator = "all NaN", .a = DType::kF64, .size = input.size()});
    FillGroups(input, sample, [&](int64_t /*group*/, int64_t size) {
      return Draw({.generator = "normal", .a = DType::kF64, .size = size});
    });
    const core::ReducerOptions options{.nan = NanPolicy::kError};
    EXPECT_EQ(Reduce(input, sample, {Op::kSum}, options).status(), absl::OkStatus());
    Check(input, sample, {{Op::kSum, Op::kNanCount}}, options);
  }
}

TEST_P(GroupFaults, OneGroupOverflows) {
  for (const Arrangement& input : EachGrouping(4, 4, random())) {
    const DType dtype = Between(random(), 0, 1) == 0 ? DType::kI64 : DType::kU64;
    const uint64_t largest = Format(dtype).largest();
    // The sums lie at the limit of the type, but for one.
    for (const uint64_t excess : {0, 1}) {
      Sample sample = Draw({.generator = "top", .a = dtype, .size = input.size()});
      FillGroups(input, sample, [&](int64_t group, int64_t /*size*/) {
        return Sample{.a = {dtype, {1, largest - 2, group == 2 ? excess : 0, 1}}};
      });
      EXPECT_EQ(Reduce(input, sample, {Op::kSum}).status().code(),
                excess == 0 ? absl::StatusCode::kOk : absl::StatusCode::kOutOfRange);
      Check(input, sample, {{Op::kMax, Op::kSum}}, {}, {AnyOf(UsualFeeds(input))});
    }
  }
}

TEST_P(GroupFaults, TheBudgetIsKeptToTheByte) {
  const core::Query query{.ops = {Op::kSum, Op::kVar}, .a = DType::kF32};
  for (const Arrangement& input : EachGrouping(100, 2, random())) {
    const int64_t needed = LeastLimit(query, input);
    ASSERT_GE(needed, 100 * 2 * 8) << "Too little even for the results";

    SetLimit(needed - 1);
    const absl::Status refusal = Start(query, input.shape, input.grouping).status();
    ExpectExhausted(refusal);
    EXPECT_EQ(CompareError(refusal, kExhausted, absl::StrCat(needed)), "");

    SetLimit(needed);
    {
      const Finished held = Start(query, input.shape, input.grouping);
      EXPECT_EQ(held.status(), absl::OkStatus());
      EXPECT_EQ(Start(query, input.shape, input.grouping).status().code(),
                absl::StatusCode::kUnavailable);
      EXPECT_EQ(budget().used(), needed);
    }
    // What a known shape leases at the start is enough to the end.
    Check(input, Values(input), {query.ops}, {}, {{.memory = Memory::kDevice}});
    EXPECT_EQ(budget().used(), 0);
  }
}

TEST_P(GroupFaults, SizesBeyondAnyMemory) {
  SetLimit(123'456'789);
  const core::Query query{.ops = Everything(false)};
  for (const int64_t count : Shape{1'000'000'000, int64_t{1} << 56, int64_t{1} << 61, kMost}) {
    SCOPED_TRACE(count);
    ExpectExhausted(Start(query, {10}, ByKeys{.groups = count}).status());
    ExpectExhausted(Start(query, {10, 8}, ByKeys{.groups = count}).status());
    ExpectExhausted(Start(query, {count}, ByBlock{1}).status());
    ExpectExhausted(Start(query, {count, 1}, ByAxes{{1}}).status());
    ExpectExhausted(Start(query, {kUnknownLength, count}, ByAxes{{0}}).status());
    ExpectExhausted(Start(query, {1, count}, ByOffsets{{0, 0, 0, 0, 1}}).status());
    // An empty input may have any number of groups.
    ExpectExhausted(Start(query, {0, count, count}, ByAxes{{0}}).status());
  }
}

TEST_P(GroupLargeFaults, OpenResultsOutgrowTheBudget) {
  const Arrangement input{{1'000'000, 2}, ByAxes{{1}}};
  SetLimit(4'000'001);
  const core::Query query{.ops = {Op::kSum}, .a = DType::kF32};
  ASSERT_EQ(Start(query, {kUnknownLength, 2}, input.grouping).status(), absl::OkStatus());
  const absl::Status status =
      Reduce(input, Values(input), query.ops, {}, {.longest = 50'000, .open = true}).status();
  ExpectExhausted(status);
  EXPECT_EQ(CompareError(status, kExhausted, "open"), "");
}

}  // namespace
}  // namespace warpfold::test
