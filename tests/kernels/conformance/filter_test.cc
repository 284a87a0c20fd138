// Filters of every type and rank, and arrays that each come from a place of their own.

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/cuda/runtime/cuda_backend.h"
#include "tests/kernels/conformance/group_harness.h"

namespace warpfold::test {
namespace {

using core::ByKeys;
using Bound = core::Where::Bound;

// Results that change if any element is wrongly kept or dropped.
OpSet Telling() { return {Op::kCount, Op::kMean, Op::kArgmin, Op::kArgmax}; }

// Each lies beside a value that some type cannot hold, or that a double rounds.
std::vector<Bound> HardBounds() {
  constexpr int64_t kOdd = (int64_t{1} << 53) + 1;
  using Integers = std::numeric_limits<int64_t>;
  using Doubles = std::numeric_limits<double>;
  std::vector<Bound> bounds = {int64_t{0}, Integers::min()};
  for (const int64_t sign : {-1, 1}) {
    for (const int64_t x : {int64_t{1}, int64_t{16'777'217}, kOdd, kOdd + 2, Integers::max()}) {
      bounds.emplace_back(sign * x);
    }
    for (const double x : {0.0, Doubles::denorm_min(), 0.1, 1.5, 128.0, 0x1p53, 0x1p63, 0x1p64,
                           Doubles::max(), HUGE_VAL}) {
      bounds.emplace_back(static_cast<double>(sign) * x);
    }
  }
  return bounds;
}

class Filters : public GroupTest {
 protected:
  Sample Values(const Arrangement& input, DType a, std::optional<DType> b = {}) {
    return Draw({"normal", a, b, Relation::kIndependent, input.size()});
  }

  Filter AnyFilterFor(int64_t size, int64_t columns) {
    return AnyFilter(AnyOf(core::kDTypes).dtype, (size + columns - 1) / columns, columns, random());
  }

  // Reduces into plain states, in about that many tasks.
  void CheckTasks(const Sample& sample, const OpSets& sets, const core::ReducerOptions& options,
                  const Memories& memories, int64_t pieces) {
    const int64_t size = sample.size();
    Oracle oracle(sample.a.dtype, options);
    sample.AddTo(oracle, 0, size);
    const PlacedInput placed(target(), Ungrouped(size), sample, 0, size, memories, random());
    for (const OpSet& ops : sets) {
      Reduction reduction(sample, ops, options);
      std::vector<core::BatchItem> tasks;
      for (int64_t begin = 0; begin < size; begin += tasks.back().count) {
        const int64_t length = pieces == 1 ? size : Between(random(), 0, 2 * size / pieces + 1);
        tasks.push_back(placed.Task(reduction.state, begin, std::min(begin + length, size)));
      }
      std::shuffle(tasks.begin(), tasks.end(), random());
      ASSERT_EQ(NextWorker().ReduceBatch(tasks).status(), absl::OkStatus());
      Expect(
          reduction.state, oracle,
          absl::StrCat(sample.recipe, "; ", size, " elements in ", tasks.size(), " tasks, ",
                       memories.Describe(), "; ", sample.filter ? sample.filter->Describe() : ""));
    }
  }

  // With a group for each element, a wrong count names the value that was misjudged.
  void CheckBounds(DType dtype) {
    const std::vector<Bound> bounds = HardBounds();
    const Format format(dtype);
    Filter filter{{.dtype = dtype}, Landmarks(dtype)};
    for (const Bound& bound : bounds) {
      const double near = std::visit([](auto x) { return static_cast<double>(x); }, bound);
      for (const uint64_t x : Around(dtype, near)) {
        filter.patterns.insert(filter.patterns.end(), {x, (x + 1) & format.mask()});
      }
    }
    const Arrangement input{{std::ssize(filter.patterns)}, ByBlock{1}};
    Sample sample{"the filter's own values", {dtype, filter.patterns}};
    const auto check = [&](std::optional<Bound> min, std::optional<Bound> max) {
      filter.where.min = min;
      filter.where.max = max;
      sample.filter = filter;
      Check(input, sample, {{Op::kCount, Op::kMax}}, {}, {{}});
    };
    check({}, {});
    for (const Bound& bound : bounds) {
      check(bound, {});
      check({}, bound);
      check(bound, bound);
    }
    check(int64_t{-1}, 0x1p53);
  }

  void CheckLongInputs(int64_t size) {
    for (const int64_t columns : {int64_t{1}, int64_t{7}, size / 3}) {
      const DType dtype = AnyOf(kTunedTypes);
      Sample sample = DrawPeriodic({"heavy", dtype, dtype, Relation::kIndependent, size}, 1021);
      sample.filter = AnyFilterFor(size, columns);
      const Memories outside(Memory::kReader, AnyOf(kMemories), Memory::kHost, AnyOf(kMemories));
      const OpSets sets = {Telling() + OpSet{Op::kDot}};
      CheckTasks(sample, sets, {}, outside, 1);
      const Arrangement input = columns == 7 ? Keyed(AnyKeys(size / 21, 5), 5, 21)
                                             : Arrangement{{size / 21, 21}, ByAxes{{0}}};
      Check(input, sample, sets, {}, {{.memory = outside}, {.memory = AnyMemories()}});
    }
  }
};
using FiltersLarge = Filters;
WARPFOLD_ON_EACH_BACKEND(Filters);
WARPFOLD_ON_EACH_BACKEND(FiltersLarge);

// The other tests trust this.
TEST(FilterOracle, FollowsTheContract) {
  const auto keeps = [](const core::Where& where, uint64_t pattern) {
    return Filter{where, {pattern}}.Keeps(0);
  };
  constexpr uint64_t kNan = 0x7fc00000;
  constexpr uint64_t kMinusZero = 0x80000000;
  EXPECT_TRUE(keeps({.dtype = DType::kF32}, kNan));
  EXPECT_FALSE(keeps({.dtype = DType::kF32}, kMinusZero));
  EXPECT_FALSE(keeps({.dtype = DType::kF32, .min = -HUGE_VAL}, kNan));
  EXPECT_TRUE(keeps({.dtype = DType::kF32, .min = 0.0}, kMinusZero));
  EXPECT_FALSE(keeps({.dtype = DType::kI64, .max = 0x1p53}, (uint64_t{1} << 53) + 1));
  EXPECT_TRUE(keeps({.dtype = DType::kU64, .min = int64_t{-1}}, 0));
}

TEST_P(Filters, EveryOperationAndGrouping) {
  for (const DType dtype : kKernelTypes) {
    for (const Arrangement& input : GroupingsAndWhole(GeneratorGroups(), 6)) {
      const bool paired = Between(random(), 0, 1) == 0;
      const Recipe recipe{.a = dtype, .b = paired ? std::optional(dtype) : std::nullopt};
      Check(input, Filtered(input, DrawGroups(input, recipe)), {Everything(paired)},
            {.nan = kNanPolicies.at(Between(random(), 0, 1))}, MixedFeeds(input));
    }
  }
}

TEST_P(Filters, OfEveryTypeAndRank) {
  const Shape shape = {3, 4, 5};
  const std::vector<Arrangement> inputs = {{shape, core::Whole{}},
                                           {shape, ByAxes{{0, 2}}},
                                           {shape, ByAxes{{1}}},
                                           {shape, ByBlock{7}},
                                           {shape, core::ByOffsets{{1, 1, 3}}},
                                           {shape, ByKeys{.groups = 2}, {1, 0, 1}},
                                           {shape, ByKeys{.rank = 2, .groups = 3}, AnyKeys(12, 3)}};
  size_t turn = 0;
  for (const auto& type : core::kDTypes) {
    for (int rank = 0; rank <= 3; ++rank) {
      const Arrangement& input = inputs[turn++ % inputs.size()];
      Sample sample = Values(input, AnyOf(kKernelTypes));
      const int64_t columns = Elements(shape, rank);
      sample.filter = AnyFilter(type.dtype, input.size() / columns, columns, random());
      Check(input, sample, {Telling()}, {}, {{.memory = AnyMemories(), .longest = 40}});
      CheckTasks(sample, {Telling()}, {}, AnyMemories(), 3);
    }
  }
}

TEST_P(Filters, BoundsCompareExactly) {
  for (const DType dtype : {DType::kI64, DType::kU64, DType::kF32}) CheckBounds(dtype);
}

TEST_P(FiltersLarge, BoundsCompareExactly) {
  for (const auto& type : core::kDTypes) CheckBounds(type.dtype);
}

TEST_P(Filters, KeepingAllOrNothing) {
  for (const Arrangement& input : GroupingsAndWhole(4, 40)) {
    Sample sample = Values(input, DType::kF32, DType::kF32);
    for (const uint64_t value : {0, 0x80}) {
      sample.filter = {{.dtype = DType::kBool}, std::vector(input.size(), value)};
      Check(input, sample, {Everything(true)}, {}, {AnyOf(MixedFeeds(input))});
    }
  }
}

TEST_P(Filters, ChunksSplitRows) {
  for (const Arrangement& input : GroupingsAndWhole(4, 6)) {
    Sample sample = Values(input, AnyOf(kKernelTypes));
    sample.filter = AnyFilterFor(input.size(), Elements(input.shape, 1));
    Check(input, sample, {Telling()}, {},
          {{.memory = AnyMemories(), .longest = 1, .open = true},
           {.memory = AnyMemories(), .longest = 9, .resident = true}});
    CheckTasks(sample, {Telling()}, {}, AnyMemories(), 20);
  }
}

TEST_P(Filters, EachArrayInEachPlace) {
  const Arrangement keyed{{6, 5, 3}, ByKeys{DType::kI16, 2, 4}, AnyKeys(30, 4)};
  const OpSets sets = {Telling() + OpSet{Op::kDot}};
  Sample sample = Values(keyed, DType::kF32, DType::kF64);
  sample.filter = AnyFilter(DType::kI32, 6, 15, random());
  Feeds feeds;
  for (int i = 0; i < 81; ++i) {
    const Memories memories(kMemories.at(i % 3), kMemories.at(i / 3 % 3), kMemories.at(i / 27),
                            kMemories.at(i / 9 % 3));
    feeds.push_back({.memory = memories, .longest = i % 2 == 0 ? 0 : 90, .resident = i % 4 < 2});
    if (i < 27) CheckTasks(sample, sets, {}, memories, 2);
  }
  Check(keyed, sample, sets, {}, feeds);
  feeds.resize(27);
  Check({keyed.shape, ByAxes{{1}}}, sample, sets, {}, feeds);
}

// These go to the GPU's widening kernels.
TEST_P(Filters, LongRuns) {
  for (const DType dtype : kTunedTypes) {
    for (const bool paired : {false, true}) {
      Sample sample =
          Values(Ungrouped(kTunedSize + 77), dtype, paired ? std::optional(dtype) : std::nullopt);
      sample.filter = AnyFilterFor(sample.size(), paired ? 1 : 5);
      CheckTasks(sample, MainSets(paired), {}, paired ? Memory::kHost : Memory::kDevice, 1);
    }
  }
}

TEST_P(Filters, OnlyAKeptNanIsAnError) {
  const core::ReducerOptions options{.nan = NanPolicy::kError};
  for (const Arrangement& input : GroupingsAndWhole(4, 50)) {
    const DType dtype = AnyOf(kTunedTypes);
    Sample sample = Filtered(input, Values(input, dtype, dtype));
    const auto spoil = [&](int64_t i) {
      (i % 2 == 0 ? sample.a : *sample.b).patterns[i] = Format(dtype).Encode(NAN);
    };
    const auto check = [&] {
      const OpSets sets = {{Op::kNanCount, Op::kSum, Op::kArgmax, Op::kDot}};
      Check(input, sample, sets, options, MixedFeeds(input));
      CheckTasks(sample, sets, options, AnyMemories(), 3);
    };
    for (int64_t i = 0; i < input.size(); ++i) {
      if (!sample.filter->Keeps(i)) spoil(i);
    }
    EXPECT_EQ(Reduce(input, sample, {Op::kDot}, options).status(), absl::OkStatus());
    check();
    for (int64_t i = input.size() / 2; i < input.size(); i += 3) spoil(i);
    check();
  }
}

TEST_P(FiltersLarge, EveryTypeGroupingAndPolicy) {
  for (const auto& type : core::kDTypes) {
    for (const Arrangement& input :
         GroupingsAndWhole(GeneratorGroups(), 2 * Between(random(), 1, 20))) {
      const bool paired = Between(random(), 0, 1) == 0;
      Recipe recipe{.a = type.dtype};
      if (paired) recipe.b = AnyOf(core::kDTypes).dtype;
      const Sample sample = Filtered(input, DrawGroups(input, recipe));
      const core::ReducerOptions options{.nan = AnyOf(kNanPolicies), .as_float = true};
      const OpSets sets = {Everything(paired), AnyOf(AllSets(paired))};
      Check(input, sample, sets, options, MixedFeeds(input));
      CheckTasks(sample, sets, options, AnyMemories(), 4);
    }
  }
}

TEST_P(FiltersLarge, EveryGeneratorOnLongRuns) {
  for (const DType dtype : {DType::kF32, DType::kF64}) {
    for (const std::string_view generator : Generators()) {
      const int64_t size = kTunedSize + Between(random(), 0, 5000);
      Sample pair = Draw({generator, dtype, DType::kF16, Relation::kIndependent, size});
      pair.filter = AnyFilterFor(size, AnyOf(Shape{1, 1, 3, 2000}));
      for (const NanPolicy nan : kNanPolicies) {
        CheckTasks(pair, MainSets(true), {.nan = nan}, Memory::kDevice, 1);
        CheckTasks({pair.recipe, pair.a, {}, pair.filter}, MainSets(false), {.nan = nan},
                   Memory::kDevice, 1);
      }
    }
  }
}

TEST_P(FiltersLarge, EachOperationAlone) {
  for (const DType dtype : kKernelTypes) {
    for (const Arrangement& input : GroupingsAndWhole(4, 2 * Between(random(), 1, 40))) {
      const Sample pair = Filtered(input, Values(input, dtype, dtype));
      Check(input, pair, AllSets(true), {}, {AnyOf(MixedFeeds(input))});
      Check(input, {pair.recipe, pair.a, {}, pair.filter}, AllSets(false), {},
            {AnyOf(MixedFeeds(input))});
    }
  }
}

TEST_P(FiltersLarge, AroundWarpsBlocksAndWindows) {
  for (const int64_t edge : Shape{8, 32, 256, 512, Window(2), 4096, Window(1)}) {
    for (const int64_t length : {edge - 1, edge, edge + 1}) {
      for (const Arrangement& input : GroupingsAndWhole(length < 600 ? 34 : 2, length)) {
        if (length > 10'000 && Between(random(), 0, 2) > 0) continue;
        const Sample sample = Filtered(input, Values(input, AnyOf(kKernelTypes)));
        Check(input, sample, {Telling()}, {}, MixedFeeds(input));
      }
      for (const int64_t columns : {1, 3, 32, 1000}) {
        Sample sample = Values(Ungrouped(length), AnyOf(core::kDTypes).dtype);
        sample.filter = AnyFilterFor(length, columns);
        CheckTasks(sample, {Telling()}, {}, AnyMemories(), 1);
      }
    }
  }
}

// The sizes are multiples of 21.
TEST_P(FiltersLarge, MoreThanAStagingBuffer) { CheckLongInputs(on_gpu() ? 2'310'000 : 420'000); }

using FiltersOnGpu = Filters;
WARPFOLD_ON_THE_GPU(FiltersOnGpu);

TEST_P(FiltersOnGpu, TheSmallestStagingBuffer) {
  Use(cuda::NewBackend({.staging_bytes = cuda::kMinStagingBytes}).value());
  CheckLongInputs(63'000);
}

}  // namespace
}  // namespace warpfold::test
