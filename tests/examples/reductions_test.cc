#include "examples/library/reductions.h"

#include <gtest/gtest.h>

#include <vector>

#include "tests/kernels/compute/fixture.h"

namespace warpfold::test {
namespace {

using ::testing::ElementsAre;

using Examples = LibraryTest;

TEST_P(Examples, SquaredError) {
  auto* const error = memory().New<double>();
  ASSERT_THAT(example::SquaredError(memory().Copy<float>({1, 2, 3e30F}),
                                    memory().Copy<float>({1.5, -2, 3e30F}), 3, error, nullptr),
              IsOk());
  EXPECT_EQ(memory().Read(error), 16.25);
}

TEST_P(Examples, FloatSum) {
  auto* const sum = memory().New<float>();
  ASSERT_THAT(example::FloatSum(memory().Copy<float>({1e30F, 3.75, -1e30F}), 3, sum, nullptr),
              IsOk());
  EXPECT_EQ(memory().Read(sum), 3.75);
}

TEST_P(Examples, ZeroInEachBlock) {
  auto* const found = memory().New<uint8_t>(3);
  ASSERT_THAT(example::ZeroInEachBlock(memory().Copy<float>({1, 0, 2, 3, -0.0}), 5, 2,
                                       reinterpret_cast<bool*>(found), nullptr),
              IsOk());
  EXPECT_THAT(memory().Read(found, 3), ElementsAre(1, 0, 1));
}

TEST_P(Examples, StableMaximum) {
  std::vector<float> x(100'000, 7);
  x[0] = x[1] = 6;
  auto* const value = memory().New<float>();
  auto* const position = memory().New<int64_t>();
  ASSERT_THAT(example::StableMaximum(memory().Copy(x), std::ssize(x), value, position, nullptr),
              IsOk());
  EXPECT_EQ(memory().Read(value), 7);
  EXPECT_EQ(memory().Read(position), 2);
}

TEST_P(Examples, AssembleForces) {
  std::vector<double> forces(24, 1);
  forces[3] = 1e300;    // At node 1, from the first element,
  forces[12] = -1e300;  // and from the second.
  const int32_t* const corners = memory().Copy<int32_t>({0, 1, 2, 3, 1, 2, 3, 4});
  auto* const totals = memory().New<double>(15);
  ASSERT_THAT(example::AssembleForces(memory().Copy(forces), corners, 2, 5, totals, nullptr),
              IsOk());
  EXPECT_THAT(memory().Read(totals, 15), ElementsAre(1, 1, 1, 0, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1));
  EXPECT_THAT(example::AssembleForces(memory().Copy(forces), corners, 2, 4, totals, nullptr),
              IsRefused("the key at position 7 is 4"));
}

WARPFOLD_ON_EACH_BACKEND(Examples);

}  // namespace
}  // namespace warpfold::test
