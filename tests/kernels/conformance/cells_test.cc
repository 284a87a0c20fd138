// Input that is reduced cell by cell: every way to share the members among threads, and every way
// in which a quick sum can be left undecided.

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "tests/kernels/conformance/order/order_harness.h"
#include "tests/support/library_memory.h"

namespace warpfold::test {
namespace {

using ::testing::HasSubstr;

constexpr std::array kFloats = {DType::kF16, DType::kBF16, DType::kF32, DType::kF64};
// On both sides of the vectors of each type.
constexpr std::array<int64_t, 12> kWidths = {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 32};

// One for each kind of pass.
OpSets Passes() {
  return {{Op::kSum},
          {Op::kMean, Op::kCount},
          {Op::kVar, Op::kStd, Op::kL2, Op::kSumsq, Op::kSum},
          {Op::kMin, Op::kMax, Op::kAbsmax},
          {Op::kArgmin, Op::kMin, Op::kArgmax, Op::kMax, Op::kCount},
          {Op::kAny, Op::kAll, Op::kAnyZero, Op::kCountNonzero}};
}

class Cells : public OrderTest {
 protected:
  // Mostly the elements' own type, which has kernels of its own.
  DType AnyResultType(DType dtype) { return Between(random(), 0, 1) == 0 ? dtype : AnyOf(kFloats); }

  OpSet AnyPass() { return AnyOf(Passes()); }

  Sample Ordinary(DType dtype, int64_t size) {
    std::normal_distribution<double> normal;
    std::vector<double> values(size);
    for (double& x : values) x = normal(random());
    return Listed(dtype, values);
  }

  // Each group's sum is a tie of the type, or lies a hair beside one. In most, huge values that
  // cancel hide it from any quick sum. Some have infinities or NaN too.
  Sample HiddenTies(const Arrangement& input, DType dtype, bool specials = true) {
    const Format format(dtype);
    const double huge = std::ldexp(1.5, format.high() - 2);
    const double half = std::ldexp(1, -format.precision());
    const double hair = std::ldexp(1, format.low());
    Sample sample = Ordinary(dtype, input.size());
    FillGroups(input, sample, [&](int64_t /*group*/, int64_t size) {
      const auto pick = [&](const std::vector<double>& all) { return AnyOf(all); };
      std::vector<double> values = {pick({1, 1 + 2 * half, -1}), pick({half, -half}),
                                    pick({0, hair, -hair})};
      if (!specials || Between(random(), 0, 3) != 0)
        values.insert(values.end(), {huge, -huge, huge * half * half, -huge * half * half});
      for (int i = 0; specials && i < 2; ++i) {
        if (Between(random(), 0, 7) == 0)
          values.insert(values.begin(), pick({INFINITY, -INFINITY, NAN}));
      }
      values.resize(size);
      std::ranges::shuffle(values, random());
      return Listed(dtype, values);
    });
    return sample;
  }

  void CheckResident(const Arrangement& input, const Sample& sample, const OpSets& sets, DType to) {
    const bool sorted = input.by_keys() != nullptr && Between(random(), 0, 1) == 0;
    Check(input, sample, sets, {.ddof = Between(random(), 0, 1), .result_dtype = to},
          {sorted ? kGather : kResident});
  }

  // So many that a table for them would be large, with the rows in a few.
  Arrangement SparseKeys(int64_t rows, int64_t columns) {
    std::vector<int64_t> keys = AnyKeys(rows, 6);
    const int64_t groups = 30'000 / columns + 6;
    for (int64_t& key : keys) key = key * (groups - 1) / 5;
    return Keyed(keys, groups, columns);
  }
};

TEST_P(Cells, TiesCancellationAndSpecialsAtEachWidth) {
  for (const DType dtype : kFloats) {
    for (const int64_t width : kWidths) {
      for (const Arrangement& input :
           {Arrangement{{2, 11, width}, ByAxes{{1}}}, Arrangement{{9, width + 7}, ByAxes{{1}}},
            Segmented({9, 0, 40, 1}, width, 1)}) {
        CheckResident(input, HiddenTies(input, dtype), Passes(), AnyResultType(dtype));
      }
      const Arrangement keyed = Keyed(AnyKeys(50, 4), 5, width);
      Check(keyed, HiddenTies(keyed, dtype), Passes(), {.result_dtype = dtype}, {kGather});
    }
  }
}

TEST_P(Cells, EachGeneratorAlongAndAcross) {
  for (const DType dtype :
       {DType::kI8, DType::kU8, DType::kF16, DType::kBF16, DType::kF32, DType::kF64}) {
    for (const int64_t length : {1, 2, 3, 16, 67, 300}) {
      const int64_t groups = GeneratorGroups();
      for (const Arrangement& input : {Arrangement{{groups, length}, ByAxes{{1}}},
                                       Arrangement{{length, groups}, ByAxes{{0}}}}) {
        CheckResident(input, DrawGroups(input, {.a = dtype}), Passes(),
                      core::IsFloat(dtype) ? AnyResultType(dtype) : AnyOf(kFloats));
      }
    }
  }
}

TEST_P(Cells, AnyAxesOfAnyShape) {
  const std::vector<int64_t> extents = {1, 2, 3, 4, 8, 13, 16, 33, 64, 150, 520};
  for (int round = 0; round < 120; ++round) {
    Arrangement input{{}, ByAxes{}};
    for (int64_t axis = 0, rank = Between(random(), 1, 5); axis < rank; ++axis) {
      const int64_t extent = AnyOf(extents);
      input.shape.push_back(input.size() * extent <= 6000 ? extent : 2);
      if (Between(random(), 0, 1) == 0) std::get<ByAxes>(input.grouping).axes.push_back(axis);
    }
    const DType dtype = AnyOf(kFloats);
    const OpSet ops = round % 8 == 0 ? OpSet{Op::kLogsumexp} : AnyPass();
    CheckResident(input, Ordinary(dtype, input.size()), {ops}, AnyResultType(dtype));
  }
}

// Threads take parts of these, and so do the exact sums.
TEST_P(Cells, LongOnes) {
  std::vector<int64_t> skewed = AnyKeys(12'000, 40);
  for (int64_t& key : skewed) key = key < 30 ? 3 : key;
  for (const Arrangement& input :
       {Arrangement{{2, 20'001}, ByAxes{{1}}}, Arrangement{{9000, 4}, ByAxes{{0}}},
        Arrangement{{700, 21}, ByAxes{{0}}}, Arrangement{{600, 2, 16}, ByAxes{{0, 2}}},
        Arrangement{{1700, 3, 5}, ByAxes{{0, 2}}}, Arrangement{{45'000}, ByBlock{20'000}},
        Segmented({3, 17'000, 0, 0, 9000, 1}, 1, 2), Keyed(skewed, 41, 4)}) {
    const DType dtype = AnyOf(kFloats);
    CheckResident(input, HiddenTies(input, dtype), Passes(), AnyResultType(dtype));
    CheckResident(input, Ordinary(dtype, input.size()), {AnyPass(), {Op::kLogsumexp}},
                  AnyResultType(dtype));
  }
}

TEST_P(Cells, LargeNumbersOfUndecidedOnes) {
  const Arrangement input{{7, 90'000}, ByAxes{{0}}};
  CheckResident(input, HiddenTies(input, DType::kF32, false), {{Op::kSum}}, DType::kF32);
}

TEST_P(Cells, WideRowsOfFewMembers) {
  for (const int64_t width : {1024, 1031}) {
    const DType dtype = AnyOf(kFloats);
    for (const Arrangement& input :
         {Arrangement{{2, width}, ByAxes{{0}}}, Keyed(AnyKeys(17, 12), 12, width),
          Keyed(AnyKeys(17, 40), 40, width)}) {
      CheckResident(input, Ordinary(dtype, input.size()), {{Op::kSum}, AnyPass()}, dtype);
    }
  }
}

// The library takes the transposed array as it lies, and so must write its results out of order.
TEST_P(Cells, TransposedArrays) {
  constexpr int64_t kLong = 1100;
  LibraryMemory memory(backend());
  std::vector<float> values(kLong * 6);
  std::iota(values.begin(), values.end(), 0.0F);
  const compute::Operand a{
      compute::Role::kA, memory.Copy(values), {kLong, 3, 2}, {1, kLong, 3 * kLong}};
  auto* const sums = memory.New<float>(kLong * 3);
  ASSERT_TRUE(compute::Reduce({.ops = {Op::kSum}, .operands = {a}, .axes = {{2}}}, {sums}).ok());
  std::vector<float> expected(kLong * 3);
  for (int64_t i = 0; i < kLong * 3; ++i)
    expected[i] = 2 * values[i / 3 + i % 3 * kLong] + 3 * kLong;
  EXPECT_EQ(memory.Read(sums, expected.size()), expected);

  // The order of the axes changes no whole sum, so nothing is packed for one.
  const compute::Request whole{.ops = {Op::kMean, Op::kMax, Op::kL1}, .operands = {a}};
  EXPECT_LT(compute::Plan::Make(whole)->scratch_bytes(), values.size() * sizeof(float));
  ASSERT_TRUE(compute::Reduce(whole, {sums, sums + 1, sums + 2}).ok());
  EXPECT_EQ(memory.Read(sums, 3), (std::vector<float>{3299.5, 6599, 21'776'700}));
}

TEST_P(Cells, SparseKeysServeAnyRequestFromAnywhere) {
  const Arrangement input = SparseKeys(1500, 2);
  const Sample pair = Filtered(input, DrawGroups(input, {.a = DType::kF64, .b = DType::kI32}));
  Check(input, pair, {{Op::kDot, Op::kArgmax, Op::kVar}}, {.nan = NanPolicy::kSkip},
        MixedFeeds(input));
  Check(input, Ordinary(DType::kF64, input.size()), {{Op::kSum}}, {}, MixedFeeds(input));
  CheckResident(input, HiddenTies(input, DType::kF32), {{Op::kSum}}, DType::kF32);
  const Arrangement wide = SparseKeys(1100, 8);
  CheckResident(wide, HiddenTies(wide, DType::kBF16), {{Op::kSum}, {Op::kMean}}, DType::kBF16);
  const Arrangement none = Keyed({}, 20'000);
  Check(none, Ordinary(DType::kF64, 0), {{Op::kMean}}, {}, MixedFeeds(none));
}

// A table of states for these would take 552 MB.
TEST_P(Cells, MemoryGrowsWithTheRowsAndTheResult) {
  constexpr int64_t kGroups = 1'000'001;
  SetLimit(20 * kGroups);
  const Arrangement input = Keyed({kGroups - 1, 0, kGroups - 1}, kGroups);
  const Sample sample = Listed(DType::kF64, {1, 2, 4});
  for (const Feed& feed : {kResident, Feed{.longest = 2}, Feed{.longest = 2, .open = true}}) {
    const Finished reduction = Reduce(input, sample, {Op::kSum}, {}, feed);
    ASSERT_TRUE(reduction.ok()) << reduction.status();
    std::array<uint64_t, 2> values{};
    std::array<core::Verdict, 2> verdicts{};
    ASSERT_TRUE((*reduction)->Read(NextWorker(), Op::kSum, kGroups - 2, values, verdicts).ok());
    EXPECT_EQ(values, (std::array{core::ToBits(0), core::ToBits(5)}));
  }
}

// It is held at first, and then moves to a table, so its memory stops growing.
TEST_P(Cells, LargeInputOfOpenLength) {
  SetLimit(3 << 20);
  const Arrangement input = Keyed(AnyKeys(250'000, 3000), 3000);
  const Sample sample =
      DrawPeriodic({.generator = AnyOf(Generators()), .a = DType::kF64, .size = input.size()}, 50);
  Check(input, sample, {{Op::kSum}}, {}, {{.longest = 9000, .open = true}});
}

// What is held must move before it leaves the table no room.
TEST_P(Cells, LargeInputOfOpenLengthFitsWhereItsTableDoes) {
  const Arrangement input = Keyed(AnyKeys(200'000, 50), 70'000);
  SetLimit(70'000 * (552 + 9) + 100'000);
  const Sample sample =
      DrawPeriodic({.generator = "normal", .a = DType::kF64, .size = input.size()}, 50);
  EXPECT_TRUE(Reduce(input, sample, {Op::kSum}, {}, {.longest = 9000, .open = true}).ok());
}

// A faster way may need more memory, but must never turn a request away that a slower one serves.
TEST_P(Cells, MoreMemoryRefusesNothingMore) {
  const Arrangement input = Keyed(AnyKeys(30'000, 10), 10, 4);
  const PlacedInput placed(backend(), input, Ordinary(DType::kF32, input.size()), 0, input.size(),
                           Memory::kDevice, random());
  for (const OpSet& ops : OpSets{{Op::kSum}, {Op::kLogsumexp}, {Op::kMean, Op::kMedian}}) {
    bool served = false;
    for (int64_t limit = 10'000; limit < 20'000'000; limit += limit / 16) {
      SetLimit(limit);
      const bool serves = Start({.ops = ops, .a = DType::kF32}, input.shape, input.grouping,
                                {.resident = placed.Chunk(0, input.size())})
                              .ok();
      ASSERT_GE(serves, served) << limit;
      served = serves;
    }
    EXPECT_TRUE(served);
  }
}

TEST_P(Cells, SortedInputCanBeCancelled) {
  const Arrangement input = Keyed(AnyKeys(10'000, 100), 100, 4);
  const Sample sample = Ordinary(DType::kF32, input.size());
  for (const NanPolicy nan : {NanPolicy::kPropagate, NanPolicy::kSkip}) {
    const Finished reduction = Reduce(input, sample, QueryFor(sample, {Op::kSum}, {.nan = nan}),
                                      kResident, {.cancelled = [] { return true; }});
    EXPECT_EQ(reduction.status().code(), absl::StatusCode::kCancelled);
  }
}

TEST_P(Cells, ASortFindsTheFirstBadKeyThatCounts) {
  Arrangement input = SparseKeys(40, 2);
  input.keys[7] = -1;
  input.keys[20] = input.by_keys()->groups;
  Sample sample = Ordinary(DType::kF64, input.size());
  const auto refusal = [&] { return Reduce(input, sample, {Op::kSum}, {}, kResident).status(); };
  EXPECT_THAT(std::string(refusal().message()), HasSubstr("position 7 is -1"));
  sample.filter = {.patterns = std::vector<uint64_t>(input.size(), 1)};
  sample.filter->patterns[14] = sample.filter->patterns[15] = sample.filter->patterns[40] = 0;
  EXPECT_THAT(std::string(refusal().message()), HasSubstr("position 20 is"));
  sample.filter->patterns[41] = 0;
  EXPECT_TRUE(refusal().ok());
}

TEST_P(Cells, OrderStatistics) {
  const OpSet ranks = {Op::kMedian, Op::kQuantile, Op::kTopk, Op::kArgtopk};
  for (const DType dtype : {DType::kI16, DType::kU32, DType::kI64, DType::kF16, DType::kBF16,
                            DType::kF32, DType::kF64}) {
    for (const Arrangement& input :
         {Arrangement{{GeneratorGroups(), 130}, ByAxes{{1}}},
          Arrangement{{9, 4, 5}, ByAxes{{0, 2}}}, Arrangement{{5000}, ByBlock{2300}}}) {
      Check(input, DrawGroups(input, {.a = dtype}), {ranks}, {.result_dtype = AnyOf(kFloats)},
            {kResident}, AnyOrder());
    }
  }
  const Arrangement rows{{2, 33'000}, ByAxes{{1}}};
  for (const Sample& sample :
       {Ordinary(DType::kF32, rows.size()), Values("all equal", DType::kF32, rows.size())}) {
    Check(rows, sample, {ranks}, {}, {kResident}, {.q = {0.999}, .k = 512});
  }
}

WARPFOLD_ON_EACH_BACKEND(Cells);

}  // namespace
}  // namespace warpfold::test
