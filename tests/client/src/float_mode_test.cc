// A client and a server whose threads all start in another floating-point mode, as they do once a
// library built with -ffast-math is loaded.

#include <gtest/gtest.h>

#include <bit>
#include <cfenv>
#include <cstdint>
#include <vector>

#include "kernels/cpu/cpu_backend.h"
#include "tests/client/support.h"
#include "tests/server/test_server.h"
#include "tests/support/odd_float_mode.h"
#include "warpfold/client.h"

namespace warpfold::test {
namespace {

constexpr double kTiny = 0x1p-1074;

// Results compare by their bits, since == takes a subnormal for zero here.
uint64_t Bits(double x) { return std::bit_cast<uint64_t>(x); }

class FloatModeTest : public testing::Test {
 protected:
  Result Ask(const Request& request) const { return client_.Reduce(request).value().results.at(0); }
  uint64_t BitsOf(const Request& request) const { return Bits(Ask(request).As<double>().value()); }

  OddFloatMode mode_;  // First, so that the threads below inherit it.
  const std::unique_ptr<core::Backend> backend_ = cpu::NewBackend({.threads = 4});
  TestServer server_{*backend_};
  const Client client_ = Client::Connect(server_.address()).value();
};

TEST_F(FloatModeTest, SubnormalsCountInSmallAndStreamedCalls) {
  for (const uint64_t count : {3, 3'000'000}) {
    const std::vector<double> doubles(count, kTiny);
    EXPECT_EQ(BitsOf({.ops = {Op::kSum}, .a = doubles}), count);
    const std::vector<float> floats(count, 0x1p-149F);
    EXPECT_EQ(BitsOf({.ops = {Op::kMean}, .a = floats}), Bits(0x1p-149));
    const std::vector<double> sums = client_.Sums(doubles, ByBlock{3}).value();
    ASSERT_EQ(sums.size(), count / 3);
    for (const double sum : sums) ASSERT_EQ(Bits(sum), 3U);
  }
}

TEST_F(FloatModeTest, NarrowResultsKeepSubnormals) {
  const std::vector<double> values = {0x1p-149, 0x1p-149};
  const Result sum =
      Ask({.ops = {Op::kSum}, .a = values, .options = {.result_dtype = DType::kF32}});
  EXPECT_EQ(std::bit_cast<uint32_t>(sum.As<float>().value()), 2U);
}

TEST_F(FloatModeTest, ResultsRoundToNearest) {
  for (const size_t count : {3, 3'000'000}) {
    std::vector<double> values(count);
    values[0] = 1;
    values[1] = 0x1p-60;
    EXPECT_EQ(BitsOf({.ops = {Op::kSum}, .a = values}), Bits(1));
    std::vector<double> others(count);
    others[0] = -0x1p-60;
    EXPECT_EQ(BitsOf({.ops = {Op::kMaxAbsDiff}, .a = values, .b = others}), Bits(1));
  }
  EXPECT_EQ(std::fegetround(), FE_UPWARD) << "The caller's own mode must stay";
}

TEST_F(FloatModeTest, OptionsMayBeSubnormal) {
  for (const int64_t count : {3, 3'000'000}) {
    const std::vector<double> values(count, 0x3p-1074);
    const Result counts = Ask({.ops = {Op::kHistogram},
                               .a = values,
                               .options = {.bins = 2, .range = Range{kTiny, 0x5p-1074}}});
    EXPECT_EQ(counts.As<int64_t>(1).value(), count);
  }
  const std::vector<double> one = {1};
  EXPECT_TRUE(
      Refused(Validate({.ops = {Op::kMismatches}, .a = one, .b = one, .options = {.atol = -kTiny}}),
              "atol must be zero or more"));
}

}  // namespace
}  // namespace warpfold::test
