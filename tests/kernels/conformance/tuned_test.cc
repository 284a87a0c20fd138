// The edges of the GPU's special ways with long arrays of some types.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "tests/kernels/conformance/group_harness.h"
#include "tests/kernels/conformance/harness.h"

namespace warpfold::test {
namespace {

using Tuned = GroupTest;
using LargeTuned = GroupTest;
WARPFOLD_ON_EACH_BACKEND(Tuned);
WARPFOLD_ON_EACH_BACKEND(LargeTuned);

constexpr Placement kUnaligned = {.memory = Memory::kDevice, .a_offset = 8};

OpSet Comparison() {
  return {Op::kMaxAbsDiff, Op::kArgmaxAbsDiff, Op::kRmse, Op::kCosine, Op::kMismatches};
}

// Every pattern occurs, so a bool has many ways to be true, and a float several to be NaN.
TEST_P(Tuned, EveryByteIsCounted) {
  for (const auto& type : core::kDTypes) {
    if (type.bytes != 1) continue;
    Sample sample{"random bytes", {type.dtype, std::vector<uint64_t>(kTunedSize + 3077)}};
    for (uint64_t& pattern : sample.a.patterns) pattern = Between(random(), 0, 255);
    for (const NanPolicy nan : kNanPolicies) {
      ConformanceTest::Check(sample, MainSets(false), {.nan = nan}, {{}, kUnaligned});
    }
  }
}

// Long enough that a block of the largest GPU looks at its counts more than once.
TEST_P(LargeTuned, ExtremeBytesThatComeLate) {
  constexpr int64_t kSize = 100'000'007;
  const Format format(DType::kF8E4M3);
  const uint64_t plain = format.Encode(1);
  Sample sample{"late extremes", {DType::kF8E4M3, std::vector(on_gpu() ? kSize : 100'007, plain)}};
  for (int i = 0; i < 300; ++i) {
    sample.a.patterns[Between(random(), sample.size() / 10 * 9, sample.size() - 1)] =
        format.Encode(i % 2 == 0 ? 3 : -3);
  }
  const PlacedSample placed(backend(), sample, kOnDevice);
  Reduction reduction(sample, {Op::kArgmax, Op::kArgmin}, {});
  const core::BatchItem task = placed.Task(reduction.state, 0, sample.size());
  RunTasks({&task, 1});
  const auto first = [&](double x) {
    const std::vector<uint64_t>& patterns = sample.a.patterns;
    return static_cast<uint64_t>(std::ranges::find(patterns, format.Encode(x)) - patterns.begin());
  };
  const auto results = reduction.state.Finalize().value();
  EXPECT_EQ(results[0].bits, first(3));
  EXPECT_EQ(results[1].bits, first(-3));
}

// They carry out of every digit of a sum and of a square, and the least has no opposite.
TEST_P(Tuned, LargestIntegers) {
  constexpr uint64_t kTop = uint64_t{1} << 63;
  const std::vector<uint64_t> ends = {kTop, kTop - 1, ~uint64_t{0}, 0xffffffff, kTop + 1};
  for (const DType dtype : {DType::kI64, DType::kU64}) {
    Sample sample{"largest integers", {dtype, std::vector<uint64_t>(kTunedSize + 1029)}};
    for (uint64_t& pattern : sample.a.patterns) pattern = AnyOf(ends);
    ConformanceTest::Check(sample, {{Op::kMean}, {Op::kL1}, Describe()}, {}, {{}, kUnaligned});
    // Shared memory holds the sums of the first two numbers of groups, but not of the last.
    for (const int64_t groups : {1, 300, 13'000}) {
      Check(Keyed(AnyKeys(sample.size(), groups), groups), sample,
            {{Op::kMean}, {Op::kMean, Op::kMax}}, {}, {kResident});
    }
  }
}

// The large values cancel. From some gap on, a double that holds one of them drops the small one.
TEST_P(Tuned, SmallHalfAmongLargeOnes) {
  for (const int gap : {10, 20, 30, 44, 46, 60, 120}) {
    std::vector<double> values(kTunedSize);
    for (size_t i = 0; i < values.size(); ++i) values[i] = i % 2 == 0 ? 255 : -255;
    for (const size_t i : {2, 5000, 20'000}) values[i] = values[i + 1] = std::ldexp(255, -gap);
    for (const DType dtype : {DType::kBF16, DType::kF16}) {
      ConformanceTest::Check(Listed(dtype, values), {Describe()}, {}, {kOnDevice});
    }
  }
}

// The arrays differ only in a few tiny elements, so the error is all in the last bits of the sums.
TEST_P(Tuned, TinyDifferencesAmongLargeProducts) {
  for (const DType b : {DType::kF32, DType::kBF16}) {
    for (const int gap : {10, 25, 40, 60, 120}) {
      std::vector<double> values(kTunedSize + 5, 255);
      std::vector<double> others = values;
      for (const size_t i : {2, 5000, 20'000}) {
        values[i] = std::ldexp(1 - 0x1p-24, -gap);
        others[i] = std::ldexp(3, -gap);
      }
      Sample sample = Listed(DType::kF32, values);
      sample.b = Listed(b, others).a;
      ConformanceTest::Check(sample, {Comparison(), {Op::kCosine}}, {}, {kOnDevice, kUnaligned});
    }
  }
}

}  // namespace
}  // namespace warpfold::test
