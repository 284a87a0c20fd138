// Groups of every shape and size, however the data arrives.

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/cuda/runtime/cuda_backend.h"
#include "tests/kernels/conformance/group_harness.h"
#include "tests/kernels/oracle/repeated.h"

namespace warpfold::test {
namespace {

using core::ByKeys;
using core::ByOffsets;

// Results that change if any element is lost, repeated or misplaced.
OpSet Telling() { return {Op::kCount, Op::kSum, Op::kMean, Op::kArgmin, Op::kArgmax}; }

class GroupShapes : public GroupTest {
 protected:
  // Successive inputs take turns among types that the GPU loads in different ways.
  DType NextType() {
    constexpr std::array kTypes = {DType::kF32, DType::kF64, DType::kI32};
    return kTypes.at(inputs_++ % kTypes.size());
  }

  void CheckShape(const Arrangement& input, const Feeds& feeds = {}) {
    Check(input, Draw({.generator = "normal", .a = NextType(), .size = input.size()}), {Telling()},
          {}, feeds);
  }

  // For many groups. With a period that is short against their size, many have the same values.
  void CheckPeriodic(const Arrangement& input, DType dtype, int64_t period, const OpSets& sets) {
    const Sample sample =
        DrawPeriodic({.generator = "heavy", .a = dtype, .size = input.size()}, period);
    Feeds feeds = UsualFeeds(input);
    if (on_gpu()) {
      feeds.push_back({.memory = Memory::kHost});  // More than a staging buffer.
    } else if (input.size() > 1'000'000) {
      feeds = {feeds.back()};  // On the CPU, long chunks are much like a whole input.
    }
    Check(input, sample, sets, {}, feeds);
  }

  // Every subset of the axes, in any order, and counted from either end.
  void CheckAxes(const Shape& shape) {
    const int64_t rank = std::ssize(shape);
    for (int subset = 0; subset < 1 << rank; ++subset) {
      ByAxes by;
      for (int64_t axis = 0; axis < rank; ++axis) {
        if ((subset >> axis) % 2 == 1) by.axes.push_back(axis - rank * Between(random(), 0, 1));
      }
      std::shuffle(by.axes.begin(), by.axes.end(), random());
      CheckShape({shape, by});
    }
  }

  // Around each length where the size of a team changes, and around one and two windows.
  std::vector<int64_t> EdgeLengths(int64_t columns) const {
    std::vector<int64_t> lengths;
    for (const int64_t edge : Shape{1, 8, 32, 512, Window(columns), 2 * Window(columns)}) {
      lengths.insert(lengths.end(), {edge - 1, edge, edge + 1});
    }
    return lengths;
  }

  // Mostly empty or short, and a few of any length up to `longest`.
  std::vector<int64_t> SkewedLengths(int64_t count, int64_t longest) {
    std::vector<int64_t> lengths(count);
    for (int64_t& length : lengths) length = std::max<int64_t>(Between(random(), -5, 10), 0);
    for (int64_t most = longest; most > 10; most = most * 2 / 3) {
      lengths[Between(random(), 0, count - 1)] = Between(random(), most / 2, most);
    }
    return lengths;
  }

 private:
  size_t inputs_ = 0;
};
using GroupLargeShapes = GroupShapes;
using GroupLargeOnGpu = GroupShapes;
WARPFOLD_ON_EACH_BACKEND(GroupShapes);
WARPFOLD_ON_EACH_BACKEND(GroupLargeShapes);
WARPFOLD_ON_THE_GPU(GroupLargeOnGpu);

// The other tests trust these.
TEST(GroupMembership, FollowsTheContract) {
  using Pairs = std::vector<std::pair<int64_t, int64_t>>;
  const auto expect = [](const Arrangement& input, const Shape& shape, int64_t group,
                         const Pairs& indices_and_positions) {
    const Membership membership(input);
    Pairs members;
    for (const auto [index, position] : membership[group]) members.emplace_back(index, position);
    EXPECT_EQ(membership.result_shape(), shape) << input.Describe();
    EXPECT_EQ(members, indices_and_positions) << input.Describe();
  };
  expect({{2, 3, 2}, ByAxes{{-1, 0}}}, {3}, 1, {{2, 0}, {3, 1}, {8, 2}, {9, 3}});
  expect({{2, 4}, ByBlock{3}}, {3}, 2, {{6, 6}, {7, 7}});
  expect({{6, 2}, ByOffsets{{1, 3, 5}}}, {2, 2}, 3, {{7, 3}, {9, 4}});
  expect({{2, 2, 3}, ByKeys{.rank = 2, .groups = 5}, {0, 4, 1, 4}}, {5, 3}, 13, {{4, 1}, {10, 3}});
}

TEST_P(GroupShapes, Axes) {
  for (const Shape& shape : {Shape{}, {0}, {5}, {0, 3}, {3, 0}, {3, 4, 5}}) CheckAxes(shape);
  CheckShape({{2, 3, 2, 3, 2}, ByAxes{{4, 0, -3}}});
  CheckShape({{2, 2, Window(1) + 1}, ByAxes{{0, 2}}});
  CheckShape({{2, 2, Window(3) + 1, 3}, ByAxes{{0, 2}}});
}

TEST_P(GroupShapes, Blocks) {
  for (const Shape& shape : {Shape{}, {0}, {100}, {7, 11}}) {
    for (const int64_t size : Shape{1, 11, 99, 101, std::numeric_limits<int64_t>::max()}) {
      CheckShape({shape, ByBlock{size}});
    }
  }
  CheckShape({{2 * Window(1) + 5}, ByBlock{Window(1) + 1}});
}

TEST_P(GroupShapes, EmptyAndUncoveredSegments) {
  const std::vector<std::vector<int64_t>> cases = {
      {0}, {9}, {0, 0}, {9, 9, 9}, {4, 4}, {0, 9}, {2, 5}, {0, 0, 3, 3, 3, 9, 9}, {8, 9}};
  for (const Shape& shape : {Shape{9}, {9, 2, 3}, {9, 0}}) {
    for (const auto& offsets : cases) CheckShape({shape, ByOffsets{offsets}});
  }
  CheckShape({{0}, ByOffsets{{0, 0, 0}}});
  CheckShape({{0, 3}, ByOffsets{{0, 0}}});
}

TEST_P(GroupShapes, SegmentsAtEachEdge) {
  for (const int64_t columns : {1, 1, 1, 3, 3, 3}) {
    std::vector<int64_t> lengths = EdgeLengths(columns);
    std::shuffle(lengths.begin(), lengths.end(), random());
    CheckShape(Segmented(lengths, columns, Between(random(), 0, 2)));
  }
}

TEST_P(GroupShapes, KeysOfEachTypeAndRank) {
  for (const DType dtype : kKeyTypes) {
    // The last key has the top bit of its type set, if that is an unsigned byte.
    const int64_t groups = dtype == DType::kI8 ? 128 : 256;
    std::vector<int64_t> keys = AnyKeys(12, 5);
    keys.back() = groups - 1;
    CheckShape({{3, 4, 2}, ByKeys{dtype, 0, groups}, {keys.back()}});
    CheckShape({{12}, ByKeys{dtype, 1, groups}, keys});
    CheckShape({{3, 4, 2}, ByKeys{dtype, 2, groups}, keys});
  }
  CheckShape(Keyed({65535, 32768, 0}, 65536, 1, DType::kU16));
  CheckShape({{}, ByKeys{.rank = 0, .groups = 2}, {1}});
  CheckShape({{2, 2}, ByKeys{.rank = 2, .groups = 2}, {1, 0, 0, 1}});
  CheckShape({{2, 0}, ByKeys{.groups = 3}, {1, 2}});
  CheckShape(Keyed({}, 3, 2));
  CheckShape(Keyed({}, 0));
}

TEST_P(GroupShapes, FewAndManyKeys) {
  for (const int64_t groups : Shape{1, 16, backend().info().groups.spread + 1}) {
    CheckPeriodic(Keyed(AnyKeys(3000, groups), groups), NextType(), 7, {Telling()});
  }
}

TEST_P(GroupShapes, OneElementAtATime) {
  for (const Arrangement& input : EachGrouping(4, 4, random())) {
    CheckShape(input, {{.longest = 1, .open = true}});
  }
}

TEST_P(GroupLargeShapes, EverySubsetOfAxes) {
  // Every shape with extents of 0, 1 and more, up to rank 3.
  for (int64_t i = 0; i < 27; ++i) {
    const auto extent = [&](int64_t digit) { return digit < 2 ? digit : Between(random(), 2, 6); };
    if (i < 3) CheckAxes({extent(i)});
    if (i < 9) CheckAxes({extent(i / 3), extent(i % 3)});
    CheckAxes({extent(i / 9), extent(i / 3 % 3), extent(i % 3)});
  }
  for (const int rank : {4, 5}) {
    for (int round = 0; round < 8; ++round) {
      Shape shape(rank);
      for (int64_t& extent : shape) extent = Between(random(), round < 2 ? 2 : 1, 4);
      if (round >= 6) shape[Between(random(), 0, rank - 1)] = 0;
      CheckAxes(shape);
    }
  }
  CheckAxes({33, 10, 35});
}

TEST_P(GroupLargeShapes, EachGroupingAtEachEdge) {
  std::vector<int64_t> lengths = EdgeLengths(1);
  for (const int64_t length : EdgeLengths(2)) {
    if (std::ranges::count(lengths, length) == 0) lengths.push_back(length);
  }
  std::erase(lengths, 0);
  for (const int64_t length : lengths) {
    // Short groups fill more than a warp.
    for (const Arrangement& input : EachGrouping(length < 600      ? 34
                                                 : length < 10'000 ? 4
                                                                   : 2,
                                                 length, random())) {
      CheckShape(input);
    }
  }
}

TEST_P(GroupLargeShapes, AroundWholeWarpsOfGroups) {
  for (const int64_t groups : {1, 31, 32, 33, 255, 256, 257}) {
    for (const int64_t length : {8, 20, 70}) {
      CheckShape({{groups, length}, ByAxes{{1}}});
      CheckShape({{length, groups}, ByAxes{{0}}});
    }
  }
}

TEST_P(GroupLargeShapes, MillionsOfRowsOf8) {
  const Arrangement input{{2'000'003, 8}, ByAxes{{-1}}};
  CheckPeriodic(input, DType::kF32, kPeriod, {{Op::kSum, Op::kVar, Op::kArgmax}});
  CheckPeriodic({{8'000'005}, ByBlock{8}}, DType::kF64, kPeriod, {{Op::kMean, Op::kArgmin}});
}

TEST_P(GroupLargeShapes, AFewLongRows) {
  CheckShape({{3, 1'000'003}, ByAxes{{1}}});
  CheckShape({{2'500'000}, ByBlock{1'000'003}});
  CheckShape({{1000, 2, 1001}, ByAxes{{0, 2}}});
}

TEST_P(GroupLargeShapes, StridedColumns) {
  for (const int64_t columns : {2, 3, 7, 8, 33, 512}) {
    CheckShape({{std::max(300'000 / columns, 2 * Window(columns) + 1), columns}, ByAxes{{0}}});
    CheckShape({{3, Window(columns) + 1, columns}, ByAxes{{1}}});
  }
  CheckPeriodic({{5, 300'007}, ByAxes{{0}}}, DType::kF32, kPeriod, {Telling()});
  CheckPeriodic({{2, 3, 100'003}, ByAxes{{1}}}, DType::kF64, kPeriod, {Telling()});
}

TEST_P(GroupLargeShapes, SkewedSegments) {
  for (const int64_t columns : {1, 1, 1, 2, 5, 33}) {
    const int64_t margin = Between(random(), 0, 2 * Window(columns));
    CheckShape(Segmented(SkewedLengths(3000 / columns, 8 * Window(columns)), columns, margin));
  }
  std::vector<int64_t> mostly_empty(500'000);
  mostly_empty[1] = mostly_empty[250'000] = 3 * Window(1);
  mostly_empty[400'000] = 1;
  CheckShape(Segmented(mostly_empty));
}

// Long segments that begin and end on the windows' edges and beside them.
TEST_P(GroupLargeShapes, SegmentsAgainstWindows) {
  for (const int64_t columns : {1, 3}) {
    const int64_t window = Window(columns);
    for (const int64_t margin : Shape{0, 1, window - 1, window}) {
      CheckShape(Segmented({window + 1, window - 1, 2 * window, 0, window + 1, window + 1, 1,
                            2 * window - 3, 3 * window + 1},
                           columns, margin));
    }
  }
}

// The states of one segment take megabytes, so a chunk has to be reduced in several steps.
TEST_P(GroupLargeShapes, MoreLongSegmentsThanTables) {
  constexpr int64_t kColumns = 512;
  const int64_t length = Window(kColumns) + 1;
  constexpr int64_t kCount = 10;
  for (const Arrangement& input : {Segmented(std::vector(kCount, length), kColumns, 1),
                                   Arrangement{{kCount, length, kColumns}, ByAxes{{1}}}}) {
    const Recipe recipe{"heavy", DType::kF64, DType::kF64, Relation::kIndependent, input.size()};
    Check(input, DrawPeriodic(recipe, 31), {Everything(true)}, {}, {{.memory = Memory::kDevice}});
  }
}

TEST_P(GroupLargeShapes, SortedAndRandomKeys) {
  for (const int64_t groups : {1, 16, 4096}) {
    for (const int64_t columns : {1, 3, 40}) {
      std::vector<int64_t> keys = AnyKeys(120'000 / columns, groups);
      const DType dtype = groups <= 16 ? AnyOf(kKeyTypes) : DType::kI16;
      CheckPeriodic(Keyed(keys, groups, columns, dtype), NextType(), kPeriod, {Telling()});
      std::ranges::sort(keys);
      CheckPeriodic(Keyed(keys, groups, columns, dtype), NextType(), kPeriod, {Telling()});
    }
  }
}

TEST_P(GroupLargeShapes, MillionsOfKeys) {
  constexpr int64_t kGroups = 2'000'003;
  std::vector<int64_t> keys = AnyKeys(3'000'000, kGroups);
  CheckPeriodic(Keyed(keys, kGroups, 1, DType::kU32), DType::kF32, 5, {{Op::kSum, Op::kArgmax}});
  std::ranges::sort(keys);
  CheckPeriodic(Keyed(keys, kGroups), DType::kI32, 5, {{Op::kMean}});
}

TEST_P(GroupLargeShapes, AnyChunking) {
  std::vector<Arrangement> inputs = EachGrouping(6, 10, random());
  inputs.push_back({{61}, ByBlock{7}});
  inputs.push_back({{3, 4, 5}, ByAxes{{1}}});
  inputs.push_back({{2, 3, 2, 3, 2}, ByAxes{{1, 3}}});
  inputs.push_back({{5, 4, 3}, ByKeys{.rank = 2, .groups = 6}, AnyKeys(20, 6)});
  inputs.push_back({{7, 5}, ByKeys{.rank = 0, .groups = 2}, {1}});
  inputs.push_back(Segmented({0, 0, 3, 0, 1, 1, 0, 0, 6, 0}, 5, 1));
  Feeds feeds;
  for (const int64_t longest : {0, 1, 4, 25}) {
    for (const bool open : {false, true}) {
      feeds.push_back({Memory::kHost, longest, open});
      feeds.push_back({Memory::kDevice, longest, open});
    }
  }
  for (const Arrangement& input : inputs) {
    Check(input, DrawGroups(input, {.a = NextType(), .b = NextType()}), {Everything(true)},
          {.nan = NanPolicy::kSkip}, feeds);
  }
  for (const int64_t columns : {1, 7}) {
    const Arrangement input = Segmented(SkewedLengths(300, 5 * Window(columns)), columns, 5);
    for (const int64_t chunks : {2, 10, 100}) CheckShape(input, UsualFeeds(input, chunks));
  }
}

TEST_P(GroupLargeOnGpu, TheSmallestStagingBuffer) {
  Use(cuda::NewBackend({.staging_bytes = cuda::kMinStagingBytes}).value());
  std::vector<Arrangement> inputs = EachGrouping(10, 9000, random());
  inputs.push_back({{3, 20'011}, ByAxes{{0}}});
  inputs.push_back(Keyed({1, 0, 1}, 2, 20'011));
  inputs.push_back(Segmented(SkewedLengths(1000, 10'000), 3, 7));
  for (const Arrangement& input : inputs) {
    for (const DType a : {DType::kU8, DType::kF64}) {
      const Recipe recipe{"wide", a, AnyOf(core::kDTypes).dtype, Relation::kIndependent,
                          input.size()};
      Check(input, DrawPeriodic(recipe, kPeriod), {{Op::kMean, Op::kArgmax, Op::kDot}}, {},
            {{}, {.longest = input.size(), .open = true}});
    }
  }
}

TEST_P(GroupLargeOnGpu, TenMillionF64Keys) {
  if (backend().info().memory_bytes < int64_t{32} << 30)
    GTEST_SKIP() << "The GPU has too little memory";
  constexpr int64_t kGroups = 10'000'000;
  const Arrangement input = Keyed(AnyKeys(kGroups, kGroups), kGroups);
  Check(input, DrawPeriodic({.generator = "heavy", .a = DType::kF64, .size = input.size()}, 5),
        {{Op::kSum, Op::kVar}}, {}, {{}});
}

}  // namespace
}  // namespace warpfold::test
