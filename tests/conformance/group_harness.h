// Runs grouped reductions on a back end and compares every group's results with the oracle's.
//
// `--gtest_filter='Group*/cuda:-*Huge*:*Large*'` leaves a few seconds of work that still reaches
// every kernel of the groupings.

#ifndef WARPFOLD_TESTS_CONFORMANCE_GROUP_HARNESS_H_
#define WARPFOLD_TESTS_CONFORMANCE_GROUP_HARNESS_H_

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/core/grouped_reduction.h"
#include "tests/conformance/group_oracle.h"
#include "tests/conformance/harness.h"

namespace warpfold::test {

// How an input arrives. Each chunk has an allocation of its own, at any legal alignment, and the
// calls alternate between two lanes.
struct Feed {
  core::Memory memory = core::Memory::kHost;
  // Chunks have any length up to this, also 0. If it is 0, there is one chunk.
  int64_t longest = 0;
  // Leaves the first extent open, if the data can tell it.
  bool open = false;
};
using Feeds = std::vector<Feed>;

using Finished = absl::StatusOr<std::unique_ptr<core::GroupedReduction>>;

class GroupTest : public ConformanceTest {
 protected:
  void SetUp() override;
  void TearDown() override;

  // Later reductions run on this back end.
  void Use(std::unique_ptr<core::Backend> other);
  // No reduction may be alive.
  void SetLimit(int64_t bytes) { budget_.emplace(bytes); }

  const core::MemoryBudget& budget() const { return *budget_; }
  core::Lane& NextLane() { return *lanes_.at(calls_++ % lanes_.size()); }

  // The most rows that the back end reduces as one strip.
  int64_t Window(int64_t columns) const;

  // One chunk on the device, and about `chunks` of an open shape in either memory.
  Feeds UsualFeeds(const Arrangement& input, int64_t chunks = 4);

  // Each group draws its values by itself. A recipe with no generator takes them all in turn.
  Sample DrawGroups(const Arrangement& input, Recipe recipe);

  // A short draw, repeated, which the oracle is quick with.
  Sample DrawPeriodic(Recipe recipe, int64_t period);

  Finished Start(const core::Query& query, const Shape& shape, const core::Grouping& grouping);
  Finished Reduce(const Arrangement& input, const Sample& sample, const OpSet& ops,
                  const core::Options& options = {}, const Feed& feed = {});

  // Reduces the input once for each set of operations and each feed. No feeds means the usual ones.
  void Check(const Arrangement& input, const Sample& sample, const OpSets& sets,
             const core::Options& options = {}, Feeds feeds = {});

  // Says what is wrong with the results of a finished reduction, or nothing.
  std::string CompareResults(core::GroupedReduction& reduction, const Shape& shape,
                             const std::function<core::Result(core::Op, int64_t)>& expected);

 private:
  absl::Status Add(core::GroupedReduction& reduction, const Arrangement& input,
                   const Sample& sample, int64_t begin, int64_t end, core::Memory memory);
  std::string Compare(const Finished& reduction, const core::Plan& plan, const GroupOracle& oracle);
  core::Backend& target() const { return other_ ? *other_ : backend(); }

  std::unique_ptr<core::Backend> other_;
  std::array<std::unique_ptr<core::Lane>, 2> lanes_;
  std::optional<core::MemoryBudget> budget_;
  size_t calls_ = 0;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_CONFORMANCE_GROUP_HARNESS_H_
