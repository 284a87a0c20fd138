// The CPU's own loops, with each instruction set that the host has and several threads, against
// the shared reducers taking one element at a time.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <random>
#include <vector>

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "kernels/backend/cells.h"
#include "kernels/backend/passes/list.h"
#include "kernels/cpu/cpu_worker.h"
#include "kernels/cpu/simd_reduce.h"
#include "kernels/reducers/plan.h"
#include "kernels/reducers/totals.h"
#include "kernels/reducers/update.h"

namespace warpfold::cpu {
namespace {

using core::Word;

template <class T>
const std::byte* BytesOf(const std::vector<T>& values) {
  return reinterpret_cast<const std::byte*>(values.data());
}

void AddOne(const core::Layout& layout, const core::DeviceChunk& chunk, int64_t index,
            int64_t position, std::vector<Word>& state) {
  const core::Pair pair = LoadPair(layout, chunk, index);
  core::AllReducers::ForEach(layout.reducers, [&]<class R>(R) {
    core::AddPair<R, core::Exclusive>(layout, {state.data()}, pair.a, pair.b, position);
  });
}

class CpuLoopsTest : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  // It has all its digits, and lies at one end of `spread` binades, nearly always the upper.
  double Draw(int top, int spread) {
    const double fraction = 2 - std::uniform_real_distribution(0.0, 0.01)(random_);
    return std::ldexp(fraction, random_() % 16 == 0 ? top - spread : top);
  }

  // The columns have different spreads, and some cancel or have a value that is not finite.
  template <class T>
  std::vector<T> Matrix(int64_t rows, int64_t columns, int top) {
    std::vector<T> values(rows * columns);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const int64_t column = i % columns;
      const double x = Draw(top, static_cast<int>(column * 37 % 150));
      values[i] = static_cast<T>(random_() % 2 == 0 ? x : -x);
      if (column % 3 == 1 && i / columns % 4 == 3) values[i] = -values[i - 3 * columns];
    }
    if (columns > 4) values[columns - 1] = -INFINITY;
    if (columns > 8) values[values.size() - 2] = NAN;
    return values;
  }

  void CheckColumns(DType dtype, const std::byte* data, int64_t rows, int64_t columns, DType to) {
    SCOPED_TRACE(testing::Message() << rows << " x " << columns << " " << core::Info(dtype).name
                                    << " to " << core::Info(to).name);
    const std::vector ops = {Op::kSum, Op::kMean,   Op::kStd,    Op::kSumsq,
                             Op::kL1,  Op::kArgmax, Op::kAbsmax, Op::kInfCount};
    core::CellWork work;
    work.layout = core::MakePlan({.ops = ops, .a = dtype, .options = {.result_dtype = to}})->layout;
    work.cells = {.data = data, .kept = {{columns, 1, 1}}, .reduced = {{rows, columns, 1}}};
    std::vector<uint64_t> results(ops.size() * columns);
    for (const Op op : ops) {
      work.output.planes[work.output.op_count].values = &results[work.output.op_count * columns];
      work.output.ops[work.output.op_count++] = op;
    }
    ASSERT_TRUE(worker_.ReduceCells(work).ok());

    core::Arena arena;
    for (int64_t column = 0; column < columns; ++column) {
      std::vector<Word> state(work.layout.words);
      for (int64_t row = 0; row < rows; ++row) {
        AddOne(work.layout, {.a = data}, row * columns + column, row, state);
      }
      for (size_t i = 0; i < ops.size(); ++i) {
        ASSERT_EQ(results[i * columns + column],
                  FinalizeExactly(ops[i], work.layout, {state.data()}, arena).bits)
            << core::Info(ops[i]).name << " of column " << column;
      }
    }
  }

  std::mt19937_64 random_{1};  // NOLINT(*-msc32-c,*-msc51-cpp,*-random-generator-seed)
  ThreadPool pool_{2};
  CpuWorker worker_{pool_};
};

TEST_P(CpuLoopsTest, SumsOfTermsAreExactAtEverySpread) {
  const core::Layout layout =
      core::MakePlan(
          {.ops = {Op::kSse, Op::kMae, Op::kCorr, Op::kL1}, .a = DType::kF32, .b = DType::kF32})
          ->layout;
  for (const int top : {-100, 0, 126}) {
    for (int spread = 0; spread < 70; ++spread) {
      std::vector<float> a(1000);
      std::vector<float> b(a.size());
      for (float& x : a) x = static_cast<float>(Draw(top, spread));
      for (float& x : b) x = static_cast<float>(-Draw(top, spread));
      const core::DeviceChunk chunk{BytesOf(a), BytesOf(b), std::ssize(a)};
      std::vector<Word> found(layout.words);
      std::vector<Word> expected(layout.words);
      SimdReduce(layout, chunk, found.data());
      for (int64_t i = 0; i < chunk.count; ++i) AddOne(layout, chunk, i, i, expected);
      Normalize(layout, {found.data()});
      Normalize(layout, {expected.data()});
      ASSERT_EQ(found, expected) << "below 2^" << top << " by " << spread;
    }
  }
}

TEST_P(CpuLoopsTest, ShortCellsRoundOnceAtBothEndsOfTheRange) {
  for (const DType to : {DType::kF64, DType::kF32, DType::kBF16, DType::kF16}) {
    for (const int64_t rows : {1, 2, 3, 6, 20}) {
      for (const int top : {-1040, -960, -500, -140, -20, 0, 14, 126, 510, 1022}) {
        CheckColumns(DType::kF64, BytesOf(Matrix<double>(rows, 37, top)), rows, 37, to);
        if (std::abs(top) > 140) continue;
        CheckColumns(DType::kF32, BytesOf(Matrix<float>(rows, 37, top)), rows, 37, to);
      }
    }
  }
}

TEST_P(CpuLoopsTest, ThreadsShareLongCells) {
  CheckColumns(DType::kF32, BytesOf(Matrix<float>(20000, 9, 0)), 20000, 9, DType::kF64);
  CheckColumns(DType::kF64, BytesOf(Matrix<double>(600, 259, 0)), 600, 259, DType::kF64);
}

INSTANTIATE_TEST_SUITE_P(Targets, CpuLoopsTest,
                         testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

// Every member is the same element, so the work is long and needs no memory.
TEST(CpuCellsTest, EndsWhenCancelled) {
  ThreadPool pool(2);
  CpuWorker worker(pool);
  const std::vector<float> element = {1};
  std::vector<double> sums(1 << 20);
  for (const int64_t members : {1 << 12, 1 << 24}) {
    core::CellWork work;
    work.layout = core::MakePlan({.ops = {Op::kSum}, .a = DType::kF32})->layout;
    work.cells = {.data = BytesOf(element),
                  .kept = {{(int64_t{1} << 32) / members, 0, 1}},
                  .reduced = {{members, 0, 1}}};
    work.output.op_count = 1;
    work.output.ops[0] = Op::kSum;
    work.output.planes[0].values = sums.data();
    int asked = 0;
    const std::function<bool()> cancelled = [&] { return ++asked >= 5; };
    worker.Watch(&cancelled);
    EXPECT_TRUE(absl::IsCancelled(worker.ReduceCells(work)));
    EXPECT_EQ(std::ranges::count(sums.end() - 1000, sums.end(), 0.0), 1000);
  }
}

TEST(CpuCellsTest, SortEndsWithinOneDigitAndNothingRunsAfterIt) {
  constexpr int64_t kCount = 4 * Loops::kStretch;
  ThreadPool pool(0);
  CpuWorker worker(pool);
  std::vector<uint64_t> words(4 * kCount, 1);
  const auto list = [&](int64_t first) {
    return core::List{&words[first], &words[first + kCount], kCount};
  };
  core::SortWork work{list(0), list(2 * kCount)};
  int asked = 0;
  const std::function<bool()> cancelled = [&] { return ++asked == 3; };
  worker.Watch(&cancelled);
  EXPECT_TRUE(absl::IsCancelled(worker.Sort(work, 8)));
  EXPECT_EQ(work.list.keys, words.data());
  EXPECT_TRUE(absl::IsCancelled(worker.Zero(words.data(), 8)));
  EXPECT_EQ(words[0], 1);
}

TEST(CpuCellsTest, ThreadsSortKeysStably) {
  constexpr int64_t kRows = 200'001;
  ThreadPool pool(2);
  CpuWorker worker(pool);
  for (const int64_t groups : {1, 1000, 100'000, 300'000}) {
    std::mt19937_64 random(groups);
    std::vector<int32_t> keys(kRows);
    for (int32_t& key : keys) key = static_cast<int32_t>(random() % groups);
    keys[70'000] = -1;
    keys[199'000] = static_cast<int32_t>(groups);
    std::vector<std::byte> scratch(core::KeySort::ScratchBytes(kRows));
    std::vector<int64_t> offsets(groups + 1, -1);
    std::vector<uint32_t> order(kRows);
    core::Earliest bad;
    const core::KeySort sort{BytesOf(keys),  DType::kI32,    kRows,        groups,
                             scratch.data(), offsets.data(), order.data(), &bad};
    const std::function<bool()> cancelled = [] { return true; };
    worker.Watch(&cancelled);
    ASSERT_TRUE(absl::IsCancelled(worker.SortKeys(sort)));
    worker.Watch(nullptr);
    ASSERT_TRUE(worker.SortKeys(sort).ok());

    const auto group_of = [&](uint32_t row) { return sort.GroupOf(keys[row], row); };
    std::vector<uint32_t> expected(kRows);
    std::iota(expected.begin(), expected.end(), 0);
    std::ranges::stable_sort(expected, {}, group_of);
    EXPECT_EQ(order, expected);
    for (int64_t group = 0; group <= groups; ++group) {
      ASSERT_EQ(offsets[group],
                std::ranges::lower_bound(expected, group, {}, group_of) - expected.begin());
    }
    EXPECT_EQ(bad.position(), 70'000);
  }
}

}  // namespace
}  // namespace warpfold::cpu
