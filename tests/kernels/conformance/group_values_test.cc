// Every operation, type and option in every grouping, on every kind of data.

#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "tests/kernels/conformance/group_harness.h"
#include "tests/kernels/oracle/repeated.h"
#include "tests/kernels/oracle/ties.h"

namespace warpfold::test {
namespace {

class GroupValues : public GroupTest {
 protected:
  // A length for each size of the GPU's teams, and one beyond a window.
  std::vector<int64_t> Lengths() const { return {6, 30, 150, 600, Window(1) + 2}; }

  std::vector<Arrangement> Groupings(int64_t groups, int64_t length) {
    return EachGrouping(groups, length, random());
  }

  core::ReducerOptions AnyOptions() {
    return {.nan = kNanPolicies.at(Between(random(), 0, 1)),
            .ddof = Between(random(), 0, 2),
            .rtol = Between(random(), 0, 1) == 0 ? 0 : 0.01,
            .equal_nan = Between(random(), 0, 1) == 0};
  }

  void CheckPolicies(const Arrangement& input, const Recipe& recipe) {
    const OpSets sets = {Everything(recipe.b.has_value())};
    const Sample sample = DrawGroups(input, recipe);
    for (const NanPolicy nan : kNanPolicies) Check(input, sample, sets, {.nan = nan});
    // With no NaN and no overflow, the request must succeed as it is.
    Check(input, DrawGroups(input, {"cancelling wide", recipe.a, recipe.b}), sets,
          {.nan = NanPolicy::kError});
  }

  // Groups take the sides of a tie in turn.
  void CheckTies(const Arrangement& input, Op op, DType dtype, decltype(GenerateTie)* generate) {
    Sample sample{"ties", {dtype, std::vector<uint64_t>(input.size())}};
    if (core::Info(op).arrays == 2) sample.b = sample.a;
    FillGroups(input, sample, [&](int64_t group, int64_t size) {
      const Tie tie = generate({op, dtype, size, static_cast<int>(group % 3) - 1}, random()());
      Oracle oracle(dtype, {});
      tie.sample.AddTo(oracle, 0, size);
      EXPECT_EQ(oracle.Evaluate(op)->bits, std::bit_cast<uint64_t>(tie.expected))
          << "The oracle misses a " << tie.sample.recipe << " for " << core::Info(op).name;
      return tie.sample;
    });
    Check(input, sample, {{op}});
  }

  void CheckShortTies(int64_t groups, int64_t length) {
    for (const Arrangement& input : Groupings(groups, length)) {
      for (const Op op : {Op::kSum, Op::kMean, Op::kVar, Op::kStd, Op::kL2}) {
        CheckTies(input, op, DType::kF64, GenerateShortTie);
        if (op != Op::kVar) CheckTies(input, op, DType::kF32, GenerateShortTie);
      }
    }
  }

  // Two or three distinct values, so that each group has many copies of its extremes. They begin
  // late, where many threads find them at once.
  void CheckRepeatedExtremes(int64_t length) {
    for (const DType dtype : kKernelTypes) {
      for (const Arrangement& input : Groupings(4, length)) {
        const Format format(dtype);
        Sample sample{"repeated extremes", {dtype, std::vector<uint64_t>(input.size())}};
        sample.b = sample.a;
        FillGroups(input, sample, [&](int64_t group, int64_t size) {
          const uint64_t x = Landmarks(dtype).at(group % 2);
          const uint64_t extreme = group == 3 ? format.Encode(NAN) : x;
          Sample values{.a = {dtype, std::vector<uint64_t>(size)}};
          for (int64_t i = Between(random(), 0, size / 2); i < size; ++i) {
            values.a.patterns[i] = Between(random(), 0, 1) == 0 ? extreme : format.Negate(extreme);
          }
          return values;
        });
        Check(input, sample, {{Op::kArgmin, Op::kArgmax, Op::kMax, Op::kArgmaxAbsDiff}});
      }
    }
  }
};
using GroupLargeValues = GroupValues;
WARPFOLD_ON_EACH_BACKEND(GroupValues);
WARPFOLD_ON_EACH_BACKEND(GroupLargeValues);

TEST_P(GroupValues, EveryKernelAndGenerator) {
  for (const DType dtype : kKernelTypes) {
    for (const std::optional<DType> b : {std::optional<DType>(), std::optional(dtype)}) {
      std::vector<int64_t> lengths;
      for (const int64_t length : Lengths()) {
        lengths.insert(lengths.end(), length < 1000 ? GeneratorGroups() : 3, length);
      }
      std::vector<Arrangement> inputs = Groupings(GeneratorGroups(), 6);
      inputs.push_back(Segmented(lengths));
      inputs.push_back(Segmented({3, Window(9) + 1, 20, 100}, 9));
      for (const Arrangement& input : inputs) {
        Check(input, DrawGroups(input, {.a = dtype, .b = b}), {Everything(b.has_value())},
              AnyOptions());
      }
    }
  }
}

// Aligned rows of floats have a kernel of their own on the GPU. Chunks leave it the rows between
// two cut ones, and blocks all but a short last one.
TEST_P(GroupValues, AlignedRows) {
  const OpSets sets = {
      {Op::kSum}, {Op::kAnyZero, Op::kCountNonzero}, {Op::kVar, Op::kMean, Op::kL2, Op::kAll}};
  for (const DType dtype : {DType::kF32, DType::kF16, DType::kBF16}) {
    for (const int64_t length : {8, 40, 136, 512, 1000, 4096}) {
      const int64_t rows = GeneratorGroups() + (length < 500 ? 131 : 1);
      for (const Arrangement& input : {Arrangement{{rows, length}, ByAxes{{1}}},
                                       Arrangement{{rows * length - 2}, ByBlock{length}}}) {
        Check(input, DrawGroups(input, {.a = dtype}), sets, {}, {{}, {.longest = 9 * length}});
      }
    }
  }
}

TEST_P(GroupValues, EveryType) {
  for (const auto& type : core::kDTypes) {
    for (const Arrangement& input : {Segmented({5, 0, 40}), Keyed({2, 0, 2, 2, 0}, 3, 3)}) {
      Check(input, DrawGroups(input, {"wide", type.dtype, AnyOf(core::kDTypes).dtype}),
            {{Op::kMean, Op::kArgmax, Op::kDot}});
    }
  }
}

// Up to some thousands of groups, the GPU adds these in words of 32 bits, which then often wrap.
TEST_P(GroupLargeValues, IntegersAndTheirProductsByKey) {
  constexpr std::array kTypes = {DType::kBool, DType::kI8,  DType::kU16, DType::kI32,
                                 DType::kU32,  DType::kI64, DType::kU64};
  constexpr int64_t kRows = 9000;  // More than a block of threads takes in one turn.
  for (const DType a : kTypes) {
    for (const DType b : {a, AnyOf(kTypes), DType::kF32}) {
      const int64_t groups = AnyOf(Shape{1, 3, 384, 385, 5000});
      const Arrangement input = Keyed(AnyKeys(kRows, groups), groups);
      const Sample sample =
          Draw({.generator = b == a ? "top" : "wide", .a = a, .b = b, .size = kRows});
      Check(input, b == a ? sample : Filtered(input, sample),
            {{Op::kMean, Op::kVar, Op::kDot, Op::kCorr}}, {.as_float = true}, {kResident});
    }
  }
  for (const int64_t groups : {12'288, 12'289}) {  // The most that fit an H100, and one more.
    const Arrangement input = Keyed(AnyKeys(4 * kRows, groups), groups);
    Check(input, Draw({.generator = "wide", .a = DType::kI32, .size = 4 * kRows}), {{Op::kMean}},
          {}, {kResident});
  }
}

TEST_P(GroupValues, Ties) {
  for (const Op op : {Op::kSum, Op::kMean, Op::kVar, Op::kStd, Op::kL2}) {
    CheckTies(Segmented({4, 4, 4, 32, 32, 32, 64, 64, 64, 1024, 1024, 1024}), op, DType::kF64,
              GenerateShortTie);
    CheckTies(Groupings(6, 4).back(), op, DType::kF64, GenerateShortTie);
  }
}

TEST_P(GroupValues, TheFirstExtremeWins) { CheckRepeatedExtremes(100); }

TEST_P(GroupLargeValues, TheFirstExtremeWins) { CheckRepeatedExtremes(30'000); }

TEST_P(GroupLargeValues, EveryTypeGeneratorAndPolicy) {
  for (const auto& type : core::kDTypes) {
    for (const Arrangement& input : Groupings(GeneratorGroups(), 2 * Between(random(), 1, 24))) {
      CheckPolicies(input, {.a = type.dtype});
      CheckPolicies(input, {.a = type.dtype, .b = type.dtype});
    }
  }
}

TEST_P(GroupLargeValues, EveryPairOfTypes) {
  for (const auto& a : core::kDTypes) {
    for (const auto& b : core::kDTypes) {
      const auto inputs = Groupings(GeneratorGroups(), Between(random(), 1, 40));
      for (const Arrangement* input : {&AnyOf(inputs), &inputs.back()}) {
        Check(*input, DrawGroups(*input, {.a = a.dtype, .b = b.dtype}), {Everything(true)},
              AnyOptions(), {AnyOf(UsualFeeds(*input))});
      }
    }
  }
}

TEST_P(GroupLargeValues, EachOperationAlone) {
  for (const DType dtype : {DType::kF32, DType::kF64, AnyOf(core::kDTypes).dtype}) {
    for (const Arrangement& input : Groupings(GeneratorGroups(), 2 * Between(random(), 1, 40))) {
      Check(input, DrawGroups(input, {.a = dtype}), AllSets(false), AnyOptions());
      Check(input, DrawGroups(input, {.a = dtype, .b = dtype}), AllSets(true), AnyOptions());
    }
  }
}

TEST_P(GroupLargeValues, EveryGeneratorAtEachLength) {
  for (const DType dtype : kKernelTypes) {
    for (const int64_t length : Lengths()) {
      // The oracle is the cost of long groups. Each input starts at another generator.
      const int64_t groups = length > 5000 ? 2 : length > 1000 ? 10 : GeneratorGroups();
      for (const Arrangement& input : Groupings(groups, length)) {
        const bool paired = Between(random(), 0, 1) == 0;
        const Recipe recipe{.a = dtype, .b = paired ? std::optional(dtype) : std::nullopt};
        Check(input, DrawGroups(input, recipe), {AnyOf(MainSets(paired)), Everything(paired)},
              AnyOptions());
      }
    }
  }
}

// Rounding is hardest to call for a few values with few bits, or at the ends of the range.
TEST_P(GroupLargeValues, ThousandsOfTinyGroups) {
  for (const DType dtype : {DType::kF32, DType::kF64, DType::kF16, DType::kI64}) {
    std::vector<int64_t> lengths(4000);
    for (int64_t& length : lengths) length = Between(random(), 1, 5);
    for (const Arrangement& input : {Segmented(lengths), Groupings(2000, 3).back()}) {
      Check(input, DrawGroups(input, {.a = dtype, .b = dtype}), {Everything(true)}, AnyOptions());
    }
  }
}

// These include constant groups, zero sums, and results that underflow or overflow.
TEST_P(GroupLargeValues, EveryPairOfLandmarks) {
  for (const DType dtype : {DType::kF32, DType::kF64, DType::kF8E4M3, DType::kI64, DType::kU64}) {
    const std::vector<uint64_t> marks = Landmarks(dtype);
    const int64_t count = std::ssize(marks);
    for (const Arrangement& input : Groupings(2 * count * count, 6)) {
      Sample sample = Draw({"wide", dtype, dtype, Relation::kIndependent, input.size()});
      sample.recipe = "landmarks";
      FillGroups(input, sample, [&](int64_t group, int64_t /*size*/) {
        const uint64_t x = marks[group % count];
        const uint64_t y = marks[group / count % count];
        if (group < count * count) {
          return Sample{"", {dtype, {x, y, x, y, x, y}}, Array{dtype, {y, x, y, x, y, x}}};
        }
        return Sample{"", {dtype, {0, 0, x, 0, y, 0}}, Array{dtype, {0, 0, y, 0, y, 0}}};
      });
      Check(input, sample, {Everything(true)}, AnyOptions());
    }
  }
}

TEST_P(GroupLargeValues, SumsThatCancelToZero) {
  for (const DType dtype : kKernelTypes) {
    for (const Arrangement& input : Groupings(GeneratorGroups(), 2 * Between(random(), 1, 100))) {
      Sample sample = Draw({.generator = "wide", .a = dtype, .size = input.size()});
      FillGroups(input, sample, [&](int64_t group, int64_t size) {
        Sample values = Draw(
            {.generator = Generators()[group % Generators().size()], .a = dtype, .size = size});
        std::vector<uint64_t>& x = values.a.patterns;
        for (int64_t i = 0; i < size; i += 2) x[i + 1] = Format(dtype).Negate(x[i]);
        std::shuffle(x.begin(), x.end(), random());
        return values;
      });
      Check(input, sample, {{Op::kSum, Op::kMean, Op::kVar}}, {.nan = NanPolicy::kSkip});
    }
  }
}

TEST_P(GroupLargeValues, TiesInShortGroups) {
  for (const int64_t length : {4, 8, 32, 128}) CheckShortTies(66, length);
}

TEST_P(GroupLargeValues, TiesInLongerGroups) {
  for (const Op op : {Op::kSum, Op::kMean, Op::kL1, Op::kSumsq, Op::kL2, Op::kVar, Op::kStd,
                      Op::kDot, Op::kCov, Op::kSse, Op::kMse, Op::kRmse, Op::kMae}) {
    for (const DType dtype : {DType::kBF16, DType::kF32, DType::kF64}) {
      for (const Arrangement& input : Groupings(6, 2 * Between(random(), 100, 350))) {
        CheckTies(input, op, dtype, GenerateTie);
      }
      CheckTies(Segmented(std::vector(3, Window(2) + 201), 2), op, dtype, GenerateTie);
    }
    CheckTies(Segmented(std::vector(3, Window(1) + 1)), op, DType::kF64, GenerateTie);
  }
}

TEST_P(GroupLargeValues, ShuffledRowsKeepTheirBits) {
  // Positions move with the rows; no other result may.
  OpSet ops = Everything(false);
  std::erase_if(ops, IsPosition);
  constexpr int64_t kColumns = 3;
  for (const DType dtype : {DType::kF32, DType::kF64}) {
    std::vector<int64_t> keys(20'000);
    for (int64_t& key : keys) key = Between(random(), 0, 99);
    Arrangement input = Keyed(keys, 100, kColumns);
    Sample sample = DrawGroups(input, {.a = dtype});
    const GroupOracle oracle(input, sample, {ops.begin(), ops.end()}, {});
    for (const Feed& feed : UsualFeeds(input)) {
      for (int64_t row = std::ssize(keys) - 1; row > 0; --row) {
        const int64_t other = Between(random(), 0, row);
        std::swap(input.keys[row], input.keys[other]);
        for (int64_t i = 0; i < kColumns; ++i) {
          std::swap(sample.a.patterns[row * kColumns + i], sample.a.patterns[other * kColumns + i]);
        }
      }
      const auto expected = [&](Op op, int64_t group) { return oracle.Evaluate(op, group, false); };
      EXPECT_EQ(
          CompareResults(*Reduce(input, sample, ops, {}, feed).value(), {100, kColumns}, expected),
          "");
    }
  }
}

// One key takes more values than a state can hold without settling its carries.
class GroupHuge : public GroupTest {
 protected:
  void CheckHotKey(DType dtype) {
    const Format format(dtype);
    const int64_t many = std::max<int64_t>(backend().info().groups.spread, 1000) + 1;
    const int high = format.high() - 1;
    const int other =
        static_cast<int>(Between(random(), format.is_float() ? -40 : 20, std::min(high, 60)));
    // Just below 8, every bit of a float lies at the top of a digit.
    const uint64_t usual = format.AllOnes(format.is_float() ? 2 : high);
    Check(dtype, usual, many, {Op::kSum, Op::kMean});
    Check(dtype, format.Negate(format.AllOnes(other)), 3, {Op::kSum});
    if (!on_gpu()) return;
    Check(dtype, format.Negate(usual), many, {Op::kSum});
    Check(dtype, usual, 3, {Op::kSum, Op::kL1, Op::kVar, Op::kArgmin});
    Check(dtype, format.Negate(format.AllOnes(high)), many, {Op::kSum, Op::kMean, Op::kStd});
  }

 private:
  void Check(DType dtype, uint64_t value, int64_t groups, const OpSet& ops) {
    constexpr int64_t kSize = (int64_t{1} << 26) + (int64_t{1} << 20);
    Sample pattern{.a = {dtype, std::vector(kPeriod, value)}};
    pattern.a.patterns[500] = 1;
    Array keys{DType::kU8, std::vector<uint64_t>(kPeriod, 1)};
    keys.patterns[7] = 2;
    const Repeated all_values(pattern.a, kSize, {dtype});
    const Repeated all_keys(keys, kSize, {keys.dtype});

    core::Chunk chunk{.a = all_values.bytes().data(),
                      .keys = all_keys.bytes().data(),
                      .count = all_keys.repeats() * kPeriod};
    std::vector<std::unique_ptr<core::Buffer>> buffers;
    if (on_gpu()) {
      const auto upload = [&](const Repeated& array) {
        return core::Data::OnDevice(
            buffers.emplace_back(backend().Upload(array.bytes()).value())->data());
      };
      chunk.a = upload(all_values);
      chunk.keys = upload(all_keys);
    }
    // The GPU adds up to 2^35 to a limb, so without the carries 2^28 values would overflow it.
    const int64_t passes = on_gpu() ? 5 : 1;
    const core::ReducerOptions options{.as_float = true};
    const auto reduction = Start(QueryFor(pattern, ops, options), {passes * chunk.count},
                                 core::ByKeys{.dtype = keys.dtype, .groups = groups})
                               .value();
    for (int64_t i = 0; i < passes; ++i)
      ASSERT_EQ(reduction->Add(NextWorker(), chunk), absl::OkStatus());
    ASSERT_EQ(reduction->Finish(NextWorker()), absl::OkStatus());

    const Oracle empty(dtype, options);
    Oracle hot(dtype, options);
    Oracle cold(dtype, options);
    for (int64_t i = 0; i < kPeriod; ++i) {
      pattern.AddTo(keys.patterns[i] == 1 ? hot : cold, i, i + 1, 0, passes * all_keys.repeats());
    }
    const auto expected = [&](Op op, int64_t group) {
      return (group == 1 ? hot : group == 2 ? cold : empty).Evaluate(op).value();
    };
    EXPECT_EQ(CompareResults(*reduction, {groups}, expected), "")
        << "pattern " << std::hex << value << std::dec << " among " << groups << " groups";
  }
};
WARPFOLD_ON_EACH_BACKEND(GroupHuge);

TEST_P(GroupHuge, OneKeyTakesF32) { CheckHotKey(DType::kF32); }
TEST_P(GroupHuge, OneKeyTakesF64) { CheckHotKey(DType::kF64); }
TEST_P(GroupHuge, OneKeyTakesI32) { CheckHotKey(DType::kI32); }
TEST_P(GroupHuge, OneKeyTakesI64) { CheckHotKey(DType::kI64); }

// The group stays open while its carries are settled.
TEST_P(GroupHuge, OneBlockTakesManyChunks) {
  const Sample piece = Draw({.generator = "heavy", .a = DType::kF32, .size = (1 << 20) + 3});
  const PlacedSample placed(backend(), piece, kOnDevice);
  constexpr int64_t kChunks = 70;
  const auto reduction = Start(QueryFor(piece, {Op::kCount, Op::kSum}, {}), {kUnknownLength},
                               ByBlock{int64_t{1} << 40})
                             .value();
  const core::Chunk chunk{.a = placed.a(), .count = piece.size()};
  for (int64_t i = 0; i < kChunks; ++i)
    ASSERT_EQ(reduction->Add(NextWorker(), chunk), absl::OkStatus());
  ASSERT_EQ(reduction->Finish(NextWorker()), absl::OkStatus());
  Oracle oracle(DType::kF32, {});
  piece.AddTo(oracle, 0, piece.size(), 0, kChunks);
  const auto expected = [&](Op op, int64_t /*group*/) { return oracle.Evaluate(op).value(); };
  EXPECT_EQ(CompareResults(*reduction, {1}, expected), "");
}

}  // namespace
}  // namespace warpfold::test
