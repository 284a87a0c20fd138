// Runs samples on a back end and compares the results with the oracle's.
//
// The suites are named by cost. `--gtest_filter='*/cuda:-*Huge*:*Large*'` leaves a few seconds of
// work that still reaches every kernel, for compute-sanitizer. `--gtest_random_seed=N` draws other
// data.

#ifndef WARPFOLD_TESTS_KERNELS_CONFORMANCE_HARNESS_H_
#define WARPFOLD_TESTS_KERNELS_CONFORMANCE_HARNESS_H_

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/backend/backend.h"
#include "tests/kernels/conformance/placement.h"
#include "tests/kernels/oracle/generators.h"
#include "tests/kernels/oracle/oracle.h"
#include "tests/kernels/oracle/order_oracle.h"
#include "tests/support/backends.h"

namespace warpfold::test {

// The GPU's tuned kernels take aligned runs of these types, from this length on.
inline constexpr std::array kTunedTypes = {DType::kF32, DType::kF64, DType::kBF16, DType::kF16,
                                           DType::kI64};
inline constexpr int64_t kTunedSize = 32768;

inline constexpr std::array kNanPolicies = {NanPolicy::kPropagate, NanPolicy::kSkip,
                                            NanPolicy::kError};

// The operations of one request. Back ends choose their kernels by the whole set.
using OpSet = std::vector<Op>;
using OpSets = std::vector<OpSet>;

OpSet Describe();
// Every operation that is exact and needs only a state.
OpSet Everything(bool paired);
// The others: the order statistics, prod and logsumexp.
OpSet OrderOps();
OpSet operator+(OpSet ops, const OpSet& more);
// A set for each family of kernels.
OpSets MainSets(bool paired);
// Each of Everything() that reads that many arrays alone, the usual sets, and everything together.
OpSets AllSets(bool paired);

core::Query QueryFor(const Sample& sample, const OpSet& ops, const core::ReducerOptions& options,
                     const core::OrderOptions& order = {});

std::string Show(const core::Result& result);

// Says what is wrong with a value, or nothing.
std::string CompareValue(const core::Result& got, const Expected& expected);

// Says what is wrong, or nothing if the status has this code and its message this word.
std::string CompareError(const absl::Status& status, absl::StatusCode code,
                         const std::string& word);

// A plan and its state.
struct Reduction {
  Reduction(const Sample& sample, const OpSet& ops, const core::ReducerOptions& options);
  Reduction(const Reduction&) = delete;
  Reduction& operator=(const Reduction&) = delete;

  core::Plan plan;
  core::State state;
};

class ConformanceTest : public BackendTest {
 protected:
  void SetUp() override;

  bool on_gpu() const { return backend().info().name == "cuda"; }
  Random& random() { return random_; }

  // Each call draws new data.
  Sample Draw(const Recipe& recipe) { return Generate(recipe, random_()); }

  template <typename Range>
  const auto& AnyOf(const Range& range) {
    return range[Between(random(), 0, std::ssize(range) - 1)];
  }

  core::BatchStats RunTasks(std::span<const core::BatchItem> tasks);

  // Reduces the sample once for each set of operations and each placement, and for one of the sets,
  // through the library.
  void Check(const Sample& sample, const OpSets& sets, const core::ReducerOptions& options = {},
             const std::vector<Placement>& placements = {{}});

  // Compares every result, or the error, with the oracle's.
  void Expect(const core::State& state, const Oracle& oracle, const std::string& label);

  // Compares all the bits of two states, also those that rounding hides.
  void ExpectSameWords(const core::State& state, const core::State& other,
                       const std::string& label);

  void Report(const core::Plan& plan, const std::string& label, const std::string& fault);

 private:
  std::unique_ptr<core::Worker> worker_;
  Random random_{static_cast<uint64_t>(GTEST_FLAG_GET(random_seed))};
  int faults_ = 0;
};

}  // namespace warpfold::test

// For what has no counterpart on the CPU.
#define WARPFOLD_ON_THE_GPU(suite)                             \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::Values("cuda"), \
                           [](const auto& named) { return named.param; })

#endif  // WARPFOLD_TESTS_KERNELS_CONFORMANCE_HARNESS_H_
