// Runs grouped reductions on a back end and compares every group's results with the oracle's.
//
// `--gtest_filter='Group*/cuda:-*Huge*:*Large*'` leaves a few seconds of work that still reaches
// every kernel of the groupings.

#ifndef WARPFOLD_TESTS_KERNELS_CONFORMANCE_GROUP_HARNESS_H_
#define WARPFOLD_TESTS_KERNELS_CONFORMANCE_GROUP_HARNESS_H_

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/plan/reduction.h"
#include "kernels/plan/sorted_keys.h"
#include "tests/kernels/conformance/harness.h"
#include "tests/kernels/conformance/reference.h"
#include "tests/kernels/oracle/group_oracle.h"

namespace warpfold::test {

inline constexpr std::array kKeyTypes = {DType::kI8, DType::kI16, DType::kI32, DType::kI64,
                                         DType::kU8, DType::kU16, DType::kU32, DType::kU64};

// The GPU has kernels for the types that floats hold, for those that doubles do, and for the rest.
inline constexpr std::array kKernelTypes = {DType::kF32, DType::kF64, DType::kI64};

// A group for each generator, and an even number.
int64_t GeneratorGroups();

// How an input arrives. Its arrays have any legal alignment, and the calls alternate between two
// workers.
struct Feed {
  Memories memory;
  // Chunks have any length up to this, also 0. If it is 0, there is one chunk.
  int64_t longest = 0;
  // Leaves the first extent open, if the data can tell it.
  bool open = false;
  // The arrays stay whole, and the reduction is told so. Otherwise each chunk has allocations of
  // its own, which end with its call.
  bool resident = false;
  // The reduction gets the sorted form of the keys, if they have one.
  bool sorted = false;
};
using Feeds = std::vector<Feed>;
inline constexpr Feed kResident = {.memory = Memory::kDevice, .resident = true};
inline constexpr Feed kGather = {.memory = Memory::kDevice, .resident = true, .sorted = true};

using Finished = absl::StatusOr<std::unique_ptr<core::Reduction>>;

class GroupTest : public ConformanceTest {
 protected:
  void SetUp() override;
  void TearDown() override;

  // Later reductions run on this back end.
  void Use(std::unique_ptr<core::Backend> other);
  // No reduction may be alive.
  void SetLimit(int64_t bytes) { budget_.emplace(bytes); }

  core::Backend& target() const { return other_ ? *other_ : backend(); }
  const core::MemoryBudget& budget() const { return *budget_; }
  core::Worker& NextWorker() { return *workers_.at(calls_++ % workers_.size()); }

  // The most rows that the back end reduces as one strip.
  int64_t Window(int64_t columns) const;

  // EachGrouping(), and as many elements with none.
  std::vector<Arrangement> GroupingsAndWhole(int64_t groups, int64_t length);

  Memories AnyMemories();
  std::vector<int64_t> AnyKeys(int64_t count, int64_t groups);

  // One chunk on the device, a gather if there are keys and not very many, and about `chunks` of
  // an open shape from anywhere.
  Feeds UsualFeeds(const Arrangement& input, int64_t chunks = 4);
  // All resident, partly resident, and streamed with an open shape.
  Feeds MixedFeeds(const Arrangement& input);

  // Each group draws its values by itself. A recipe with no generator takes them all in turn.
  Sample DrawGroups(const Arrangement& input, Recipe recipe);

  // A short draw, repeated, which the oracle is quick with.
  Sample DrawPeriodic(Recipe recipe, int64_t period);

  // Gives the sample a filter of any type, and of any rank but 0 if the input allows.
  Sample Filtered(const Arrangement& input, Sample sample);

  absl::StatusOr<std::unique_ptr<core::SortedKeys>> Sort(const Arrangement& input);

  Finished Start(const core::Query& query, const Shape& shape, const core::Grouping& grouping,
                 core::ReductionOptions options = {});
  Finished Reduce(const Arrangement& input, const Sample& sample, const core::Query& query,
                  const Feed& feed, core::ReductionOptions options = {});
  Finished Reduce(const Arrangement& input, const Sample& sample, const OpSet& ops,
                  const core::ReducerOptions& options = {}, const Feed& feed = {}) {
    return Reduce(input, sample, QueryFor(sample, ops, options), feed);
  }

  // Reduces the input once for each set of operations and each feed, and once more through the
  // library. No feeds means the usual ones.
  void Check(const Arrangement& input, const Sample& sample, const OpSets& sets,
             const core::ReducerOptions& options = {}, Feeds feeds = {},
             const core::OrderOptions& order = {});

  // Says what is wrong with the results of a finished reduction, or nothing. `shape` is that of the
  // groups, and `expected` takes an index in C order over an operation's values.
  std::string CompareResults(core::Reduction& reduction, const Shape& shape,
                             const std::function<Expected(Op, int64_t)>& expected);

  // The message must name the limit, and a size beyond it.
  void ExpectExhausted(const absl::Status& status);

  // The least budget under which a request starts. A smaller budget can make it take a leaner way.
  int64_t LeastLimit(const core::Query& query, const Arrangement& input);

 private:
  std::string Compare(const Finished& reduction, const core::Plan& plan, const GroupOracle& oracle,
                      const Reference& reference);

  std::unique_ptr<core::Backend> other_;
  std::array<std::unique_ptr<core::Worker>, 2> workers_;
  std::optional<core::MemoryBudget> budget_;
  size_t calls_ = 0;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_KERNELS_CONFORMANCE_GROUP_HARNESS_H_
