// Every operation, type and option, on every kind of data.

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "tests/kernels/conformance/harness.h"
#include "tests/kernels/oracle/ties.h"

namespace warpfold::test {
namespace {

class Values : public ConformanceTest {
 protected:
  // Under each NaN policy if the data has NaN, and otherwise under one of them.
  void CheckPolicies(const Recipe& recipe, const OpSets& sets,
                     const std::vector<Placement>& placements = {{}}) {
    const Sample sample = Draw(recipe);
    const bool has_nan = recipe.generator.find("NaN") != std::string_view::npos;
    const NanPolicy drawn = kNanPolicies.at(Between(random(), 0, 2));
    for (const NanPolicy nan : kNanPolicies) {
      if (has_nan || nan == drawn) Check(sample, sets, {.nan = nan}, placements);
    }
  }

  Relation AnyRelation() { return kRelations.at(Between(random(), 0, 2)); }

  void CheckTies(int64_t size, int rounds) {
    for (const DType dtype : {DType::kBF16, DType::kF32, DType::kF64}) {
      for (const Op op : {Op::kSum, Op::kMean, Op::kL1, Op::kSumsq, Op::kL2, Op::kVar, Op::kStd,
                          Op::kDot, Op::kCov, Op::kSse, Op::kMse, Op::kRmse, Op::kMae}) {
        for (int i = 0; i < 3 * rounds; ++i) {
          const int64_t count = size + Between(random(), 0, 100);
          CheckTie(op, GenerateTie({op, dtype, count, i % 3 - 1}, random()()));
        }
      }
    }
  }

 private:
  void CheckTie(Op op, const Tie& tie) {
    Oracle oracle(tie.sample.a.dtype, {});
    tie.sample.AddTo(oracle, 0, tie.sample.size());
    const core::Result expected{op, DType::kF64, std::bit_cast<uint64_t>(tie.expected), true};
    EXPECT_TRUE(oracle.Evaluate(op) == expected) << "The oracle misses a " << tie.sample.recipe;
    Check(tie.sample, {{op}, Describe()});
  }
};
using LargeValues = Values;
WARPFOLD_ON_EACH_BACKEND(Values);
WARPFOLD_ON_EACH_BACKEND(LargeValues);

TEST_P(Values, EveryTypeAndGenerator) {
  for (const auto& type : core::kDTypes) {
    for (const std::string_view generator : Generators()) {
      CheckPolicies({.generator = generator, .a = type.dtype, .size = 150}, {Everything(false)});
    }
  }
}

TEST_P(Values, EveryPairOfTypes) {
  for (const auto& a : core::kDTypes) {
    for (const auto& b : core::kDTypes) {
      CheckPolicies({"wide", a.dtype, b.dtype, AnyRelation(), 70}, {Everything(true)});
    }
  }
}

TEST_P(Values, EveryTunedKernel) {
  for (const DType dtype : kTunedTypes) {
    for (const bool paired : {false, true}) {
      Recipe recipe{.a = dtype, .size = kTunedSize + 1003};
      if (paired) recipe.b = dtype;
      recipe.generator = "few NaN";
      Check(Draw(recipe), AllSets(paired), {.nan = NanPolicy::kSkip});
      recipe.generator = "cancelling wide";
      Check(Draw(recipe), AllSets(paired), {}, {kOnDevice});
    }
  }
}

TEST_P(Values, NoElements) {
  for (const auto& type : core::kDTypes) {
    Check(Draw({"normal", type.dtype}), AllSets(false), {}, {{}, kOnDevice});
    Check(Draw({"normal", type.dtype, DType::kF32}), AllSets(true), {.ddof = 1});
  }
}

TEST_P(Values, DegreesOfFreedom) {
  for (const std::string_view generator : {"heavy", "half NaN", "few infinities"}) {
    for (const int64_t size : {1, 2, 3, 40}) {
      const Sample sample = Draw({generator, DType::kF64, DType::kF16, AnyRelation(), size});
      for (const int64_t ddof : {int64_t{1}, size - 1, size, std::numeric_limits<int64_t>::max()}) {
        Check(sample, {Everything(true)}, {.ddof = ddof});
        Check(sample, {Everything(true)}, {.nan = NanPolicy::kSkip, .ddof = ddof});
      }
    }
  }
}

TEST_P(Values, IntegerSumsAtTheirLimits) {
  constexpr uint64_t kTop = uint64_t{1} << 63;
  constexpr uint64_t kOnes = ~uint64_t{0};
  const std::vector<std::vector<uint64_t>> cases = {{kTop - 2, 1},
                                                    {kTop - 1, 1},
                                                    {kTop - 1, 1, kOnes},
                                                    {kTop + 1, kOnes},
                                                    {kTop, kOnes},
                                                    {kTop, kTop},
                                                    {kTop, kTop - 1},
                                                    {kOnes, 1},
                                                    {kTop, kTop, kTop, kTop},
                                                    {kTop, kTop, kTop - 1, kTop - 1, 2}};
  for (const DType dtype : {DType::kI64, DType::kU64}) {
    for (size_t i = 0; i < cases.size(); ++i) {
      const Sample sample{absl::StrFormat("case %d", i), {dtype, cases[i]}};
      Check(sample, {{Op::kSum}, {Op::kMean}, Everything(false)});
      Check(sample, {Everything(false)}, {.as_float = true});
    }
  }
}

// Large values, one small one with its last bit set, and the large ones again, negated. From some
// gap on, a double that adds them up in that order drops the bit.
TEST_P(Values, SmallValueAmongLargeOnes) {
  constexpr uint64_t kLarge = 0x4b7fffff;  // 2^24 - 1, in f32.
  constexpr size_t kHalf = 512;
  for (uint64_t gap = 15; gap < 35; ++gap) {
    std::vector<uint64_t> patterns(kHalf - 1, kLarge);
    patterns.push_back(kLarge - (gap << 23));
    patterns.insert(patterns.end(), kHalf - 1, kLarge | 0x80000000);
    Check({absl::StrFormat("%d binades apart", gap), {DType::kF32, patterns}},
          {{Op::kSum}, {Op::kMean}});
  }
}

// The same for doubles, at the ends of their range too. Middling values, just below half a
// step of the first grid, fill the sum of the remainders.
TEST_P(Values, SmallDoubleAmongLargeOnes) {
  constexpr size_t kQuarter = 256;
  for (const int scale : {-960, -900, 0, 899, 1013}) {
    const double large = std::ldexp(1 - 0x1p-53, scale);
    const double middling = std::ldexp(1 - 0x1p-42, scale - 44);
    for (int gap = 28; gap < 40; ++gap) {
      std::vector values(kQuarter, large);
      values.insert(values.end(), kQuarter - 1, middling);
      values.push_back(std::ldexp(large, -gap));
      values.insert(values.end(), kQuarter, -large);
      values.insert(values.end(), kQuarter - 1, -middling);
      Check(Listed(DType::kF64, values), {{Op::kSum}, {Op::kMean}});
    }
  }
}

// The large values cancel, but use up the CPU's grids. The small ones then fill the limbs of its
// local sum, from each place in a digit.
TEST_P(Values, FullMantissasBelowManyScales) {
  for (int scale = -1030; scale < -980; ++scale) {
    for (const double sign : {1, -1}) {
      std::vector values(512, std::ldexp(sign * (1 - 0x1p-53), scale));
      for (size_t i = 0; i < 20; i += 2) {
        values[i] = std::ldexp(1.0, 40 * static_cast<int>(i));
        values[i + 1] = -values[i];
      }
      Check(Listed(DType::kF64, values), {{Op::kSum}});
    }
  }
}

// On the GPU their keys are those of no element.
TEST_P(Values, OnlyTheEndsOfTheIntegers) {
  constexpr uint64_t kTop = uint64_t{1} << 63;
  for (const uint64_t end : {kTop, kTop - 1}) {
    Check({"one end", {DType::kI64, std::vector(kTunedSize, end)}},
          {{Op::kMin, Op::kMax, Op::kArgmin, Op::kArgmax, Op::kVar}}, {}, {{}, kOnDevice});
  }
}

TEST_P(Values, Ties) { CheckTies(200, 1); }

TEST_P(LargeValues, TiesInShortArrays) { CheckTies(200, 20); }

TEST_P(LargeValues, TiesInLongArrays) { CheckTies(kTunedSize, 2); }

TEST_P(LargeValues, EachOperationAloneOnShortArrays) {
  for (const auto& type : core::kDTypes) {
    for (const std::string_view generator : Generators()) {
      for (const int64_t size : {1, 2, 3, 6, 1000}) {
        CheckPolicies({.generator = generator, .a = type.dtype, .size = size}, AllSets(false));
      }
    }
  }
}

TEST_P(LargeValues, EveryPairOfTypesAndGenerator) {
  for (const auto& a : core::kDTypes) {
    for (const auto& b : core::kDTypes) {
      for (const std::string_view generator : Generators()) {
        const int64_t size = Between(random(), 1, 100);
        const OpSets sets = AllSets(true);
        const OpSet& any = sets.at(Between(random(), 0, std::ssize(sets) - 1));
        CheckPolicies({generator, a.dtype, b.dtype, AnyRelation(), size}, {any, Everything(true)});
      }
    }
  }
}

TEST_P(LargeValues, EveryGeneratorOnTunedKernels) {
  for (const DType dtype : kTunedTypes) {
    for (const std::string_view generator : Generators()) {
      const int64_t size = Between(random(), kTunedSize, 3 * kTunedSize);
      CheckPolicies({.generator = generator, .a = dtype, .size = size}, AllSets(false),
                    {{}, kOnDevice});
    }
  }
}

TEST_P(LargeValues, EveryGeneratorOnTunedPairKernels) {
  for (const DType dtype : kTunedTypes) {
    for (const std::string_view generator : Generators()) {
      for (const Relation relation : kRelations) {
        const int64_t size = kTunedSize + Between(random(), 0, 5000);
        const Placement placement = Between(random(), 0, 1) == 0 ? Placement{} : kOnDevice;
        CheckPolicies({generator, dtype, dtype, relation, size}, AllSets(true), {placement});
      }
    }
  }
}

TEST_P(LargeValues, EveryTypeOnLongArrays) {
  for (const auto& type : core::kDTypes) {
    const DType other = core::kDTypes.at(Between(random(), 0, core::kDTypes.size() - 1)).dtype;
    for (const std::string_view generator : {"wide", "top"}) {
      CheckPolicies({.generator = generator, .a = type.dtype, .size = 300'007}, MainSets(false));
      CheckPolicies({generator, type.dtype, other, AnyRelation(), 100'003}, MainSets(true),
                    {kOnDevice});
    }
  }
}

// A type that floats hold, one that only doubles do, and mixed pairs of each kind.
constexpr std::array<std::pair<DType, DType>, 4> kWidenedTypes = {{{DType::kF8E5M2, DType::kF32},
                                                                   {DType::kI32, DType::kU8},
                                                                   {DType::kF32, DType::kBF16},
                                                                   {DType::kF64, DType::kF32}}};

TEST_P(LargeValues, EveryGeneratorOnWideningKernels) {
  for (const auto& [a, b] : kWidenedTypes) {
    for (const std::string_view generator : Generators()) {
      const int64_t size = kTunedSize + Between(random(), 0, 5000);
      CheckPolicies({.generator = generator, .a = a, .size = size}, MainSets(false), {kOnDevice});
      CheckPolicies({generator, a, b, AnyRelation(), size}, MainSets(true), {kOnDevice});
    }
  }
}

// A kernel that is asked only for b's squares also sums b, and must not do so in a's wider slot.
TEST_P(Values, SumsOfANarrowerSecondArray) {
  const Sample sample =
      Draw({"wide", DType::kF64, DType::kI16, Relation::kIndependent, kTunedSize + 5});
  Check(sample, {{Op::kCosine, Op::kSum}, {Op::kCorr}}, {}, {kOnDevice});
}

// Long enough for a GPU thread to see its largest exponent rise and fall.
TEST_P(LargeValues, MillionsOfElements) {
  for (const DType dtype : {DType::kF32, DType::kF64}) {
    for (const std::string_view generator : {"cancelling heavy", "ascending", "outlier"}) {
      const Sample sample = Draw({generator, dtype, dtype, Relation::kMagnitude, 2'500'003});
      Check(sample, {{Op::kSse}, {Op::kDot}}, {}, {kOnDevice});
      Check({sample.recipe, sample.a}, {{Op::kSum}, Describe()}, {}, {kOnDevice});
    }
  }
}

TEST_P(LargeValues, Tolerances) {
  for (const auto& type : core::kDTypes) {
    // One unit in the last place, so that many differences lie on the bound or beside it.
    const double ulp = std::ldexp(1, 1 - Format(type.dtype).precision());
    const double max = std::numeric_limits<double>::max();
    for (const std::string_view generator : {"normal", "top", "half NaN and infinities"}) {
      for (const Relation relation : {Relation::kNearlyEqual, Relation::kIndependent}) {
        const int64_t size = core::IsFloat(type.dtype) ? kTunedSize + 5 : 500;
        const Sample sample = Draw({generator, type.dtype, type.dtype, relation, size});
        for (const core::ReducerOptions& options : std::initializer_list<core::ReducerOptions>{
                 {.rtol = ulp, .equal_nan = true},
                 {.atol = ulp},
                 {.nan = NanPolicy::kSkip, .rtol = 0.1, .atol = 1, .equal_nan = true},
                 {.rtol = 2, .atol = max}}) {
          Check(sample, {{Op::kMismatches}}, options);
        }
      }
    }
  }
}

// Fused, atol + rtol × |b| would round to the neighbour for some of these.
TEST_P(LargeValues, ToleranceRoundsEachStep) {
  const core::ReducerOptions options{.rtol = 0.7, .atol = 0.01};
  const Format f64(DType::kF64);
  Sample sample = Draw({.generator = "normal", .a = DType::kF64, .size = kTunedSize + 1});
  Array b = sample.a;
  for (size_t i = 0; i < b.patterns.size(); ++i) {
    const double y = std::abs(f64.Decode(b.patterns[i]).rounded);
    b.patterns[i] = f64.Encode(y);
    sample.a.patterns[i] = f64.Encode(y - std::fma(options.rtol, y, options.atol));
  }
  sample.b = b;
  Check(sample, {{Op::kMismatches}, Everything(true)}, options);
}

TEST_P(LargeValues, EveryPairOfLandmarks) {
  for (const DType a : {DType::kI64, DType::kU64, DType::kF8E4M3, DType::kF32, DType::kF64}) {
    for (const DType b : {DType::kI64, DType::kU64, DType::kF16, DType::kF32, DType::kF64}) {
      for (const uint64_t x : Landmarks(a)) {
        for (const uint64_t y : Landmarks(b)) {
          const std::string recipe = absl::StrFormat("landmarks %#x and %#x", x, y);
          Check({recipe, {a, {x}}, Array{b, {y}}}, {Everything(true)});
          Check({recipe, {a, {1, x}}, Array{b, {0, y}}}, {Everything(true)},
                {.nan = NanPolicy::kSkip});
          if (a == b) Check({recipe, {a, {x, y}}}, {Everything(false)});
        }
      }
    }
  }
}

// One special value, or one special pair, hidden in a long array.
TEST_P(LargeValues, LandmarksOnTunedKernels) {
  for (const DType dtype : kTunedTypes) {
    const int64_t size = kTunedSize + 3;
    const Sample plain = Draw({.generator = "normal", .a = dtype, .size = size});
    const Format format(dtype);
    for (const uint64_t x : Landmarks(dtype)) {
      for (const int64_t position : {int64_t{0}, Between(random(), 1, size - 2), size - 1}) {
        Sample sample = plain;
        absl::StrAppendFormat(&sample.recipe, ", %#x at %d", x, position);
        sample.a.patterns[position] = x;
        Check(sample, MainSets(false));
        Array b = plain.a;
        b.patterns[position] = position == 0 ? 0 : position == size - 1 ? x : format.Negate(x);
        sample.b = b;
        Check(sample, MainSets(true));
      }
    }
  }
}

// Each pattern is a request of its own, so that no two errors can cancel.
TEST_P(LargeValues, EveryBitPatternAlone) {
  for (const auto& type : core::kDTypes) {
    if (type.bytes > 2) continue;
    Sample all{"every pattern", {type.dtype, std::vector<uint64_t>(1U << (8 * type.bytes))}};
    std::iota(all.a.patterns.begin(), all.a.patterns.end(), 0);
    const PlacedSample placed(backend(), all);
    const OpSet few = {Op::kSum, Op::kSumsq, Op::kMax, Op::kCountNonzero, Op::kInfCount};
    const Reduction prototype(all, type.bytes == 1 ? Everything(false) : few, {});
    std::vector<core::State> states(all.size(), prototype.state);
    std::vector<core::BatchItem> tasks;
    tasks.reserve(states.size());
    for (int64_t i = 0; i < all.size(); ++i) tasks.push_back(placed.Task(states[i], i, i + 1));
    RunTasks(tasks);
    for (int64_t i = 0; i < all.size(); ++i) {
      Oracle oracle(type.dtype, {});
      all.AddTo(oracle, i, i + 1);
      Expect(states[i], oracle, absl::StrFormat("pattern %#x", i));
    }
  }
}

// A few binades at a time, so that no pattern is lost in the rounding of the result.
TEST_P(LargeValues, EveryBitPatternOnTunedKernels) {
  constexpr int64_t kRun = 1024;
  for (const DType dtype : {DType::kF16, DType::kBF16}) {
    for (int64_t first = 0; first < 65536; first += kRun) {
      Sample sample{absl::StrFormat("patterns from %#x", first), {dtype}};
      for (int64_t i = 0; i < kTunedSize; ++i) {
        // Infinities would hide the finite patterns beside them; the landmarks cover those.
        const uint64_t pattern = first + i % kRun;
        const bool infinite = std::isinf(Format(dtype).Decode(pattern).rounded);
        sample.a.patterns.push_back(infinite ? 0 : pattern);
      }
      Check(sample, MainSets(false), {.nan = NanPolicy::kSkip});
    }
  }
}

}  // namespace
}  // namespace warpfold::test
