// What each kind of call gives.

#include <gtest/gtest.h>

#include <unistd.h>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>
#include <string_view>
#include <thread>
#include <vector>

#include "tests/kernels/compute/fixture.h"
#include "tests/support/odd_float_mode.h"

namespace warpfold::test {
namespace {

using compute::Plan;
using compute::Request;
using compute::Role;
using ::testing::ElementsAre;

using Calls = LibraryTest;

std::vector<double> Spread(int64_t count, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<double> values(count);
  for (double& x : values)
    x = std::ldexp(std::normal_distribution()(random), static_cast<int>(random() % 80) - 40);
  return values;
}

TEST_P(Calls, OneLineRoundsOnceToItsOutputsType) {
  const float* const x = memory().Copy<float>({1, 0x1p-24F, 0x1p-80F});
  auto* const narrow = memory().New<float>();
  auto* const wide = memory().New<double>();
  ASSERT_THAT(compute::Reduce(Op::kSum, x, 3, narrow), IsOk());
  ASSERT_THAT(compute::Reduce(Op::kSum, x, 3, wide), IsOk());
  EXPECT_EQ(memory().Read(narrow), 1.0000001F);
  EXPECT_EQ(memory().Read(wide), 1 + 0x1p-24);

  const int64_t* const large = memory().Copy<int64_t>({INT64_MAX, INT64_MAX});
  ASSERT_THAT(compute::Reduce(Op::kSum, large, 2, narrow), IsOk());
  EXPECT_EQ(memory().Read(narrow), 0x1p64F);
  ASSERT_THAT(compute::Reduce(Op::kSum, static_cast<const float*>(nullptr), 0, narrow), IsOk());
  EXPECT_EQ(memory().Read(narrow), 0);
}

TEST_P(Calls, MatrixTimesVector) {
  const float* const matrix = memory().Copy<float>({1e30F, 1, -1e30F, 2, 3, 4});
  const double* const vector = memory().Copy<double>({1, 0.5, 1});
  auto* const product = memory().New<double>(2);
  ASSERT_THAT(compute::Reduce({.ops = {Op::kDot},
                               .operands = {{Role::kA, matrix, {2, 3}}, {Role::kB, vector, {1, 3}}},
                               .axes = {{1}}},
                              {product}),
              IsOk());
  EXPECT_THAT(memory().Read(product, 2), ElementsAre(0.5, 7.5));
}

// More elements than are packed at a time, and more rows than a state may take between carries.
TEST_P(Calls, LargeInputsThatRepeatOneValue) {
  constexpr int64_t kRows = 2'500'001;
  const double* const x = memory().Copy<double>({1, 2, 3});
  auto* const sums = memory().New<double>(3);
  ASSERT_THAT(
      compute::Reduce(
          {.ops = {Op::kSum}, .operands = {{Role::kA, x + 2, {kRows, 3}, {0, -1}}}, .axes = {{0}}},
          {sums}),
      IsOk());
  EXPECT_THAT(memory().Read(sums, 3), ElementsAre(3 * kRows, 2 * kRows, kRows));

  constexpr int64_t kLong = (int64_t{1} << 26) + 70'000;
  const uint8_t* const bytes = memory().Copy(std::vector<uint8_t>(kLong, 255));
  const int64_t* const offsets = memory().Copy<int64_t>({0, 5, kLong - 66'000, kLong});
  ASSERT_THAT(
      compute::Reduce({.ops = {Op::kSum},
                       .operands = {{Role::kA, bytes, {kLong}}, {Role::kOffsets, offsets, {4}}}},
                      {sums}),
      IsOk());
  EXPECT_THAT(memory().Read(sums, 3), ElementsAre(255 * 5, 255 * (kLong - 66'005), 255 * 66'000));
}

TEST_P(Calls, FiltersAndNullsAllApply) {
  const int32_t* const x = memory().Copy<int32_t>({1, 2, 4, 8, 16, 32});
  const float* const year = memory().Copy<float>({2019, 2020, 2021});
  const uint8_t* const valid = memory().Copy<uint8_t>({0b1101111});  // From bit 1: the 8 is null.
  auto* const sums = memory().New<int64_t>(3);
  auto* const least = memory().New<int64_t>(3);
  auto* const has_least = memory().New<uint8_t>(3);
  const Request request{
      .ops = {Op::kSum, Op::kMin},
      .operands = {{Role::kA, x, {3, 2}},
                   {.role = Role::kFilter, .data = year, .shape = {3}, .min = 2020},
                   {Role::kValidity, compute::Input::Bits(valid, 1), {3, 2}}},
      .axes = {{1}}};
  ASSERT_THAT(compute::Reduce(request, {sums, {least, has_least}}), IsOk());
  EXPECT_THAT(memory().Read(sums, 3), ElementsAre(0, 4, 48));
  EXPECT_THAT(memory().Read(has_least, 3), ElementsAre(0, 1, 1));
  EXPECT_THAT(memory().Read(least + 1, 2), ElementsAre(4, 16));
  EXPECT_THAT(compute::Reduce(request, {sums, least}), IsRefused("needs a validity array"));
}

TEST_P(Calls, AddedWordsGiveTheBitsOfTheWhole) {
  constexpr int64_t kRows = 1000;
  std::vector<double> values = Spread(4 * kRows, 1);
  values[1] = values[3 * kRows + 1] = values[2] = INFINITY;  // Two that agree, and two that do not.
  values[3 * kRows + 2] = -INFINITY;
  const double* const x = memory().Copy(values);
  const auto plan_for = [&](int64_t rows) {
    return Plan::Make(
               {.ops = {Op::kSum, Op::kStd}, .operands = {{Role::kA, x, {rows, 4}}}, .axes = {{0}}})
        .value();
  };
  auto* const results = memory().New<double>(8);
  const auto bits = [&] { return memory().Read(reinterpret_cast<const uint64_t*>(results), 8); };
  ASSERT_THAT(plan_for(kRows).Run({x}, {results, results + 4}), IsOk());
  const std::vector<uint64_t> whole = bits();
  EXPECT_EQ(std::bit_cast<double>(whole[1]), INFINITY);
  EXPECT_TRUE(std::isnan(std::bit_cast<double>(whole[2])));

  for (const Shape& cuts : {Shape{0, 500, kRows}, Shape{0, 0, 1, 333, kRows}}) {
    std::vector<int64_t> total(plan_for(0).word_count().value());
    for (size_t i = 1; i < cuts.size(); ++i) {
      auto* const words = memory().New<int64_t>(total.size());
      ASSERT_THAT(plan_for(cuts[i] - cuts[i - 1]).RunToWords({x + 4 * cuts[i - 1]}, words), IsOk());
      std::ranges::transform(total, memory().Read(words, total.size()), total.begin(), std::plus());
    }
    auto* const merged = memory().New<double>(8);
    ASSERT_THAT(plan_for(1).FinishWords(memory().Copy(total), {merged, merged + 4}), IsOk());
    EXPECT_EQ(memory().Read(reinterpret_cast<const uint64_t*>(merged), 8), whole);
  }
  EXPECT_THAT(Plan::Make({.ops = {Op::kMax}, .operands = {{Role::kA, x, {4}}}})->word_count(),
              IsRefused("max has no words"));
  EXPECT_THAT(
      Plan::Make({.ops = {Op::kSum}, .operands = {{Role::kA, x, {4}}}, .block = 2})->word_count(),
      IsRefused("cannot serve blocks"));
}

TEST_P(Calls, SavedStatesMergeAndFinish) {
  const float* const x = memory().Copy<float>({0x1p-80F, 0x1p-24F, 1, 7, 9});
  const int32_t* const offsets = memory().Copy<int32_t>({0, 3, 5, 5});
  const auto save = [&](int64_t first, int64_t count) {
    return compute::SaveState(
               {.ops = {Op::kSum, Op::kArgmax},
                .operands = {{Role::kA, x + first, {count}}, {Role::kOffsets, offsets, {4}}},
                .options = {.result_dtype = DType::kF32}},
               {.global_shape = Shape{5}, .origin = {first}})
        .value();
  };
  const std::string head = save(0, 2);
  const std::string merged = compute::MergeStates({save(4, 1), save(2, 2)}).value();
  EXPECT_EQ(compute::MergeStates({merged, head}).value(), save(0, 5));
  EXPECT_THAT(compute::FinishStates({merged}), IsRefused("a part is missing"));
  EXPECT_THAT(compute::FinishStates({merged, head}, 16),
              Fails(absl::StatusCode::kResourceExhausted, "max_bytes"));

  const std::vector<compute::HostResult> results = compute::FinishStates({merged, head}).value();
  ASSERT_EQ(results.at(0).dtype, DType::kF32);
  ASSERT_EQ(results.at(0).shape, Shape{3});
  std::vector<float> sums(3);
  std::vector<int64_t> positions(3);
  std::memcpy(sums.data(), results[0].values.data(), results[0].values.size());
  std::memcpy(positions.data(), results.at(1).values.data(), results[1].values.size());
  EXPECT_THAT(sums, ElementsAre(1.0000001F, 16, 0));
  EXPECT_THAT(positions, ElementsAre(2, 4, -1));
  EXPECT_THAT(results[1].validity, ElementsAre(1, 1, 0));
}

TEST_P(Calls, IgnoreTheThreadsFloatMode) {
  const double* const x = memory().Copy<double>({1, 0x1p-53, 0x1p-1074, 0x1p-1074, 0x1p-1073});
  auto* const sums = memory().New<double>(2);
  {
    const OddFloatMode mode;
    ASSERT_THAT(compute::Reduce(Op::kSum, x, 3, sums), IsOk());
    ASSERT_THAT(compute::Reduce(Op::kSum, x + 3, 2, sums + 1), IsOk());
  }
  EXPECT_THAT(memory().Read(sums, 2), ElementsAre(1 + 0x1p-52, 0x3p-1074));
}

TEST_P(Calls, ThreadsShareAPlan) {
  constexpr int64_t kCount = 200'000;
  std::vector<float> values(2 * kCount, 1);
  std::fill_n(values.begin(), kCount, 0.5F);
  const float* const x = memory().Copy(values);
  auto* const sums = memory().New<double>(2);
  const Plan plan = Plan::Make({.ops = {Op::kSum}, .operands = {{Role::kA, x, {kCount}}}}).value();
  const auto work = [&](int which) {
    for (int i = 0; i < 20; ++i)
      EXPECT_THAT(plan.Run({x + which * kCount}, {sums + which}), IsOk());
  };
  {
    const std::jthread other(work, 1);
    work(0);
  }
  EXPECT_THAT(memory().Read(sums, 2), ElementsAre(kCount / 2, kCount));
}

WARPFOLD_ON_EACH_BACKEND(Calls);

TEST(CallsDeathTest, APlanRunsInAChildOfFork) {
  const std::vector<float> ones(1 << 22, 1);
  const Plan plan = Plan::Make({.ops = {Op::kSum},
                                .operands = {{Role::kA, ones.data(), {ones.size()}}},
                                .device = compute::Device::Cpu(16)})
                        .value();
  const auto sums = [&] {
    double sum = 0;
    return plan.Run({ones.data()}, {&sum}).ok() && sum == 1 << 22;
  };
  ASSERT_TRUE(sums());
  EXPECT_EXIT(
      {
        alarm(60);
        _exit(sums() && sums() && sums() ? 0 : 1);
      },
      ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace warpfold::test
