// The exact state of a reduction in host memory, and its results.

#ifndef WARPFOLD_KERNELS_REDUCERS_STATE_H_
#define WARPFOLD_KERNELS_REDUCERS_STATE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/reducers/plan.h"

namespace warpfold::core {

// The value of one operation.
struct Result {
  Op op;
  DType dtype;    // As ResultType().
  uint64_t bits;  // As Outcome::bits. A null holds NaN (floats), -1 (positions) or 0.
  bool valid;     // False for null.

  bool operator==(const Result&) const = default;
};

// Everything about some elements that a plan's operations need. Merging is exact, so any order of
// merges gives the same words. Not thread-safe.
class State {
 public:
  // The state of no elements. The plan must outlive it.
  explicit State(const Plan& plan) : plan_(&plan), words_(plan.layout.words) {}

  const Plan& plan() const { return *plan_; }
  std::span<const Word> words() const { return words_; }

  // Takes in the elements of another state of the same layout. Its carries may be pending.
  void Merge(std::span<const Word> other);

  // The position of the first NaN, if the plan refuses NaN and there is one.
  std::optional<int64_t> RefusedNan() const;
  // INVALID_ARGUMENT, with that position.
  absl::Status CheckNan() const;

  // One result for each operation of a plan that FitsState(). Fails as CheckNan() does, or with
  // OUT_OF_RANGE if an integer sum does not fit its type.
  absl::StatusOr<std::vector<Result>> Finalize() const;

 private:
  const Plan* plan_;
  std::vector<Word> words_;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_REDUCERS_STATE_H_
