// Cuts requests into parts, makes their states, and merges those.

#ifndef WARPFOLD_TESTS_KERNELS_PARTIAL_PARTS_H_
#define WARPFOLD_TESTS_KERNELS_PARTIAL_PARTS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <ostream>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/partial/merger.h"
#include "kernels/partial/part.h"
#include "kernels/plan/grouping.h"

namespace warpfold::test {

using Extents = std::vector<int64_t>;

template <class T>
std::string Pack(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

// Every operation that has a state, given a histogram's range.
std::vector<Op> MergingOps(bool paired);

// A request with its packed arrays.
struct Request {
  core::Query query;
  Extents shape;
  core::Grouping grouping;
  std::string a;
  std::string b;
  std::string keys;
  std::string filter;
  int filter_rank = 0;
  Partial placement;
};

// The request for the state of a box of `whole`.
Request CutOut(const Request& whole, const Extents& origin, const Extents& extents);

// One operation's result.
struct Values {
  Op op;
  Extents shape;
  std::vector<uint64_t> bits;
  std::vector<core::Verdict> verdicts;

  bool operator==(const Values&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Values& values);
};
using Results = std::vector<Values>;

struct Route {
  int64_t chunk = INT64_MAX;  // The most elements at a time.
  bool open = false;          // Leaves the input's length open.
  bool by_state = false;      // Uses a core::State where one will do.
};

// Runs requests on a back end.
class Reducer {
 public:
  explicit Reducer(core::Backend& backend) : backend_(backend), worker_(*backend.NewWorker()) {}

  // Without any partial state.
  absl::StatusOr<Results> ResultsOf(const Request& request);

  absl::StatusOr<std::vector<std::string>> PiecesOf(const Request& request, Route route = {});
  absl::StatusOr<std::string> StateOf(const Request& request, Route route = {});

 private:
  absl::StatusOr<std::unique_ptr<core::Reduction>> Reduce(const Request& request,
                                                          const core::GroupedPlan& plan,
                                                          core::ReductionOptions options,
                                                          int64_t chunk);

  core::Backend& backend_;
  std::unique_ptr<core::Worker> worker_;
  core::MemoryBudget budget_{int64_t{1} << 30};
};

// How a merge is run.
struct Merging {
  size_t cut = SIZE_MAX;  // The most bytes at a time.
  int64_t memory = int64_t{1} << 30;
  int64_t max_values = INT64_MAX;
};

// These abort if memory stays leased.
absl::StatusOr<Results> MergeToResults(std::string_view states, Merging how = {});
absl::StatusOr<std::string> MergeToState(std::string_view states, Merging how = {});

// The payloads of some valid states, with the empty ones that end them.
std::vector<std::string> Payloads(std::string_view states);

// The reverse, with the right checksums for any payloads.
std::string Seal(std::span<const std::string> payloads);

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_KERNELS_PARTIAL_PARTS_H_
