// States of any parts, merged in any order, give the bits of one request.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "kernels/cpu/cpu_backend.h"
#include "tests/kernels/oracle/generators.h"
#include "tests/kernels/partial/parts.h"
#include "tests/support/backends.h"

namespace warpfold::test {
namespace {

using ::testing::HasSubstr;

enum class By : uint8_t { kNothing, kAxes, kBlock, kOffsets, kKeys };

std::string Packed(const Array& array) {
  std::string bytes(array.patterns.size() * core::Info(array.dtype).bytes, '\0');
  array.Store(reinterpret_cast<std::byte*>(bytes.data()));
  return bytes;
}

Request Ramp(std::vector<Op> ops, const Extents& shape, core::Grouping grouping = {}) {
  std::vector<double> values(partial::Product(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = 0.1 * static_cast<double>(i + 1);
  return {.query = {.ops = std::move(ops)},
          .shape = shape,
          .grouping = std::move(grouping),
          .a = Pack(values)};
}

class MergingTest : public BackendTest {
 protected:
  int64_t Pick(int64_t least, int64_t most) { return Between(random_, least, most); }
  bool OneIn(int64_t n) { return Pick(1, n) == 1; }

  std::vector<int64_t> PickMany(int64_t count, int64_t least, int64_t most) {
    std::vector<int64_t> values(count);
    for (int64_t& value : values) value = Pick(least, most);
    return values;
  }

  void DrawGrouping(By by, Request& request) {
    const int64_t rank = std::ssize(request.shape);
    if (by == By::kAxes) {
      ByAxes axes;
      for (int64_t axis = rank - 1; axis >= 0; --axis) {
        if (OneIn(2)) axes.axes.push_back(OneIn(2) ? axis : axis - rank);
      }
      request.grouping = axes;
    } else if (by == By::kBlock) {
      request.grouping = ByBlock{Pick(1, 20)};
    } else if (by == By::kOffsets) {
      core::ByOffsets offsets{PickMany(Pick(1, 6), 0, request.shape[0])};
      std::ranges::sort(offsets.offsets);
      request.grouping = offsets;
    } else if (by == By::kKeys) {
      const core::ByKeys keys{.rank = static_cast<int>(Pick(0, rank)), .groups = Pick(1, 6)};
      const int64_t rows = partial::Product(std::span(request.shape).first(keys.rank));
      request.keys = Pack(PickMany(rows, 0, keys.groups - 1));
      request.grouping = keys;
    }
  }

  Request Draw(By by, DType dtype) {
    Request request{.shape = PickMany(Pick(by == By::kOffsets ? 1 : 0, 3), OneIn(10) ? 0 : 1, 6)};
    const int64_t rank = std::ssize(request.shape);
    Recipe recipe{.generator = Generators()[Pick(0, std::ssize(Generators()) - 1)],
                  .a = dtype,
                  .relation = kRelations[Pick(0, kRelations.size() - 1)],
                  .size = partial::Product(request.shape)};
    if (OneIn(2)) recipe.b = core::kDTypes[Pick(0, core::kDTypes.size() - 1)].dtype;
    const Sample sample = Generate(recipe, random_());
    request.a = Packed(sample.a);
    if (sample.b) request.b = Packed(*sample.b);

    request.query = {.ops = MergingOps(recipe.b.has_value()),
                     .a = dtype,
                     .b = recipe.b,
                     .options = {.nan = OneIn(2) ? NanPolicy::kSkip : NanPolicy::kPropagate,
                                 .ddof = Pick(0, 2),
                                 .as_float = !OneIn(3),
                                 .rtol = 0.01,
                                 .equal_nan = OneIn(2)},
                     .order = {.bins = Pick(1, 5), .range = Range{-1, 100}}};
    std::ranges::shuffle(request.query.ops, random_);
    if (OneIn(2)) request.query.ops.resize(Pick(1, 3));
    if (OneIn(3)) {
      request.query.where = {.dtype = DType::kI64, .min = int64_t{1}};
      request.filter_rank = static_cast<int>(Pick(0, rank));
      request.filter = Pack(
          PickMany(partial::Product(std::span(request.shape).first(request.filter_rank)), 0, 3));
    }
    DrawGrouping(by, request);
    return request;
  }

  // Cuts a box in two, again and again. Some parts are empty.
  void Split(const Request& whole, Extents origin, Extents extents, int depth,
             std::vector<Request>& parts) {
    if (extents.empty() || depth == 0 || OneIn(8)) {
      return parts.push_back(CutOut(whole, origin, extents));
    }
    int64_t axis = Pick(0, std::ssize(extents) - 1);
    if (std::holds_alternative<ByBlock>(whole.grouping)) {
      for (axis = 0; axis + 1 < std::ssize(extents) && extents[axis] == 1;) ++axis;
    }
    const int64_t all = extents[axis];
    extents[axis] = Pick(0, all);
    Split(whole, origin, extents, depth - 1, parts);
    origin[axis] += extents[axis];
    extents[axis] = all - extents[axis];
    Split(whole, origin, extents, depth - 1, parts);
  }

  // Merges some states at a time, until one is left.
  absl::StatusOr<std::string> MergeInATree(std::vector<std::string> states) {
    while (states.size() > 1) {
      std::ranges::shuffle(states, random_);
      const auto some = states.end() - Pick(2, std::min<int64_t>(std::ssize(states), 3));
      absl::StatusOr<std::string> merged = MergeToState(absl::StrJoin(some, states.end(), ""));
      if (!merged.ok()) return merged;
      states.erase(some, states.end());
      states.push_back(*std::move(merged));
    }
    return states[0];
  }

  // Each part is reduced here or on the CPU, and the whole on the CPU.
  void Check(const Request& whole) {
    Reducer here(backend());
    Reducer on_cpu(*cpu_);
    std::vector<Request> parts;
    Split(whole, Extents(whole.shape.size()), whole.shape, 3, parts);
    std::vector<std::string> states;
    for (const Request& part : parts) {
      const auto state = here.StateOf(part, {.chunk = Pick(1, 60), .by_state = OneIn(2)});
      ASSERT_TRUE(state.ok()) << state.status();
      const auto other = on_cpu.StateOf(part);
      ASSERT_EQ(state, other);
      states.push_back(OneIn(2) ? *state : *other);
    }
    std::ranges::shuffle(states, random_);
    const auto merged =
        MergeToResults(absl::StrJoin(states, ""), {.cut = static_cast<size_t>(Pick(1, 300))});
    const auto expected = on_cpu.ResultsOf(whole);
    ASSERT_EQ(merged.status(), expected.status());
    if (merged.ok()) {
      ASSERT_EQ(*merged, *expected);
    } else {
      ASSERT_TRUE(absl::IsOutOfRange(merged.status())) << merged.status();
    }
    const bool open = !whole.shape.empty() && !whole.a.empty() && OneIn(2) &&
                      !std::holds_alternative<core::ByKeys>(whole.grouping);
    ASSERT_EQ(MergeInATree(states), here.StateOf(whole, {.open = open, .by_state = OneIn(2)}));
  }

  void CheckEveryType(By by) {
    for (const core::DTypeInfo& type : core::kDTypes) {
      for (int round = 0; round < 8; ++round) {
        SCOPED_TRACE(absl::StrCat(std::string(type.name), ", round ", round));
        ASSERT_NO_FATAL_FAILURE(Check(Draw(by, type.dtype)));
      }
    }
  }

 private:
  Random random_{static_cast<uint64_t>(GTEST_FLAG_GET(random_seed))};
  std::unique_ptr<core::Backend> cpu_ = cpu::NewBackend({.threads = 1});
};

TEST_P(MergingTest, WholeArrays) { CheckEveryType(By::kNothing); }
TEST_P(MergingTest, Axes) { CheckEveryType(By::kAxes); }
TEST_P(MergingTest, Blocks) { CheckEveryType(By::kBlock); }
TEST_P(MergingTest, Offsets) { CheckEveryType(By::kOffsets); }
TEST_P(MergingTest, Keys) { CheckEveryType(By::kKeys); }

// Long enough for the tuned kernels, whose finite sums may differ beside a NaN or an infinity.
TEST_P(MergingTest, LongRunsGiveTheSameBytesOnEveryRoute) {
  Reducer reducer(backend());
  for (const DType dtype : {DType::kBF16, DType::kF32, DType::kF64}) {
    for (const std::string_view generator : Generators()) {
      SCOPED_TRACE(std::string(core::Info(dtype).name) + " " + std::string(generator));
      const Sample sample = Generate({.generator = generator, .a = dtype, .size = 40000}, 1);
      const Request request{.query = {.ops = {Op::kStd, Op::kArgmin, Op::kMax}, .a = dtype},
                            .shape = {sample.size()},
                            .a = Packed(sample.a)};
      const auto state = reducer.StateOf(request, {.by_state = true});
      ASSERT_TRUE(state.ok()) << state.status();
      EXPECT_EQ(state, reducer.StateOf(request, {.chunk = 5000}));
    }
  }
}

TEST_P(MergingTest, ManyGroupsComeInBoundedPieces) {
  Reducer reducer(backend());
  Request whole = Ramp({Op::kMean, Op::kArgmin, Op::kHistogram}, {2, 60000}, ByAxes{{0}});
  whole.query.order = {.bins = 2, .range = Range{0, 12000}};
  std::string states;
  for (const int64_t row : {1, 0}) {
    const auto pieces = reducer.PiecesOf(CutOut(whole, {row, 0}, {1, 60000}));
    ASSERT_TRUE(pieces.ok()) << pieces.status();
    for (const std::string& piece : *pieces) EXPECT_LE(piece.size(), 1 << 20);
    states += absl::StrJoin(*pieces, "");
  }
  ASSERT_GT(states.size(), 2 << 20);
  EXPECT_TRUE(MergeToResults(states).value() == reducer.ResultsOf(whole).value());
  EXPECT_TRUE(MergeToState(states).value() == reducer.StateOf(whole).value());
}

TEST_P(MergingTest, ASmallPartOfManyGroupsHasASmallState) {
  Reducer reducer(backend());
  core::ByOffsets segments{std::vector<int64_t>(100001)};
  std::iota(segments.offsets.begin(), segments.offsets.end(), 0);
  const core::ByKeys keys{.groups = 5000};
  for (const core::Grouping& grouping :
       std::vector<core::Grouping>{ByAxes{}, ByBlock{2}, segments, keys}) {
    Request part = Ramp({Op::kVar}, {3}, grouping);
    part.keys = Pack<int64_t>({4999, 0, 2500});
    part.placement = {Extents{100000}, {77777}};
    EXPECT_LT(reducer.StateOf(part).value().size(), 250);
  }
}

TEST_P(MergingTest, PositionsHave64Bits) {
  constexpr int64_t kRows = int64_t{1} << 60;
  Request part = Ramp({Op::kArgmax, Op::kArgmin}, {2, 2});
  part.placement = {Extents{kUnknownLength, 5}, {kRows, 3}};
  const Results results = MergeToResults(Reducer(backend()).StateOf(part).value()).value();
  EXPECT_THAT(results[0].bits, ::testing::ElementsAre((kRows + 1) * 5 + 4));
  EXPECT_THAT(results[1].bits, ::testing::ElementsAre(kRows * 5 + 3));
}

TEST_P(MergingTest, AnOpenWholeTakesAnyNumberOfParts) {
  Reducer reducer(backend());
  for (const core::Grouping& grouping : std::vector<core::Grouping>{
           core::Whole{}, ByAxes{{0}}, core::ByOffsets{{1, 4, 6}}, core::ByKeys{.groups = 3}}) {
    Request whole = Ramp({Op::kStd, Op::kArgmax}, {6, 2}, grouping);
    whole.keys = Pack<int64_t>({2, 0, 0, 2, 1, 0});
    std::string total;
    for (const int64_t row : {0, 2, 4}) {
      Request part = CutOut(whole, {row, 0}, {2, 2});
      part.placement.global_shape = {kUnknownLength, 2};
      total += reducer.StateOf(part).value();
      total = MergeToState(total).value();
    }
    EXPECT_EQ(MergeToResults(total).value(), reducer.ResultsOf(whole).value());
  }
}

TEST_P(MergingTest, OnlyTheMergedSumMustFit) {
  Reducer reducer(backend());
  Request whole{.query = {.ops = {Op::kSum}, .a = DType::kI64},
                .shape = {2, 4},
                .grouping = ByAxes{{1}},
                .a = Pack<int64_t>({1, 2, 3, 4, INT64_MAX, INT64_MAX, -INT64_MAX, -5})};
  const auto merge = [&] {
    return MergeToResults(reducer.StateOf(CutOut(whole, {0, 0}, {2, 2})).value() +
                          reducer.StateOf(CutOut(whole, {0, 2}, {2, 2})).value());
  };
  EXPECT_THAT(merge().value()[0].bits, ::testing::ElementsAre(10, INT64_MAX - 5));
  whole.a = Pack<int64_t>({1, 2, 3, 4, INT64_MAX, 0, 1, 0});
  EXPECT_TRUE(absl::IsOutOfRange(merge().status()));
  EXPECT_THAT(merge().status().ToString(), HasSubstr("the sum of group 1 does not fit in i64"));
}

TEST_P(MergingTest, FaultsAreNamedByTheirPositionsInTheWhole) {
  Reducer reducer(backend());
  Request part{.query = {.ops = {Op::kSum}, .options = {.nan = NanPolicy::kError}},
               .shape = {2, 2},
               .a = Pack<double>({1, 2, 3, NAN}),
               .keys = Pack<int64_t>({0, 0, 7, 0}),
               .placement = {Extents{10, 10}, {4, 6}}};
  for (const bool by_state : {false, true}) {
    EXPECT_THAT(reducer.StateOf(part, {.by_state = by_state}).status().ToString(),
                HasSubstr("NaN at position 57,"));
  }
  part.query.options.nan = NanPolicy::kPropagate;
  part.grouping = core::ByKeys{.rank = 2, .groups = 3};
  EXPECT_THAT(reducer.StateOf(part).status().ToString(), HasSubstr("key at position 56 is 7"));
}

WARPFOLD_ON_EACH_BACKEND(MergingTest);

}  // namespace
}  // namespace warpfold::test
