// The ways to say which elements go together, and the plan of a request that uses one.

#ifndef WARPFOLD_KERNELS_PLAN_GROUPING_H_
#define WARPFOLD_KERNELS_PLAN_GROUPING_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend/chunk.h"
#include "kernels/backend/segments.h"
#include "kernels/reducers/plan.h"
#include "kernels/types/dtypes.h"
#include "kernels/types/shapes.h"

namespace warpfold::core {

// Group i is the rows from offsets[i] up to offsets[i + 1] of axis 0.
struct ByOffsets {
  std::vector<int64_t> offsets;
  // In their place: how many there are in ReductionOptions::offsets, which the host cannot read.
  std::optional<int64_t> on_device;
};

// An array of integers, shaped like the input's first `rank` axes, names the group of each row. The
// keys themselves come with the data.
struct ByKeys {
  DType dtype = DType::kI64;
  int rank = 1;
  int64_t groups = 0;
};

// The whole array is one group, and the results have no axis for it.
struct Whole {};

using Grouping = std::variant<Whole, ByAxes, ByBlock, ByOffsets, ByKeys>;

class GroupedPlan {
 public:
  // Fails with INVALID_ARGUMENT as MakePlan() does, or if the grouping does not suit the shape. A
  // bad offset is named with its position. The shape must be valid, with fewer than 2^63 elements.
  static absl::StatusOr<GroupedPlan> Make(Query query, std::span<const int64_t> shape,
                                          Grouping grouping);

  // Fixes the size of the input, which must fill whole rows. Fails if an offset lies beyond them.
  absl::Status Close(int64_t elements);

  const Plan& plan() const { return plan_; }

  const Grouping& grouping() const { return *grouping_; }

  // The same groups, for another plan.
  GroupedPlan With(Plan plan) const;

  // The input's shape, and its size: 0 while it is open.
  const std::vector<int64_t>& shape() const { return shape_; }
  bool open() const;
  int64_t elements() const;

  // The shape of the groups. While the input is open, the first extent may be too.
  const std::vector<int64_t>& result_shape() const { return result_shape_; }

  // That of an operation's values, which may have a last axis more, or be shared by all groups.
  std::vector<int64_t> ResultShape(Op op) const;

  // How many those are, or INT64_MAX. `elements` is as for Groups().
  int64_t Values(Op op, int64_t elements) const;

  // How many groups there are. While that is open, at least those that `elements` reach.
  int64_t Groups(int64_t elements) const;

  bool whole() const { return std::holds_alternative<Whole>(*grouping_); }

  // Null unless the grouping is by keys.
  const ByKeys* keys() const { return std::get_if<ByKeys>(grouping_.get()); }

  // Empty unless the grouping is by offsets that the host has.
  std::span<const int64_t> offsets() const;
  bool offsets_on_device() const;

  // The elements in a row. With keys, they share one key.
  int64_t columns() const { return segments_.columns; }

  Arrays arrays() const;

  // For every grouping but keys. Its offsets are in host memory.
  Segments segments() const;

 private:
  GroupedPlan(Plan plan, std::span<const int64_t> shape, Grouping grouping);

  absl::Status Arrange(Whole);
  absl::Status Arrange(const ByAxes& by);
  absl::Status Arrange(const ByBlock& by);
  absl::Status Arrange(const ByOffsets& by);
  absl::Status Arrange(const ByKeys& by);
  void ArrangeRows(int64_t groups, int rank);

  Plan plan_;
  std::vector<int64_t> shape_;
  std::shared_ptr<const Grouping> grouping_;  // Offsets may be many, and plans are copied.
  Segments segments_;
  std::vector<int64_t> result_shape_;
  int64_t elements_per_result_row_ = 1;  // Used while the result's first extent is open.
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_PLAN_GROUPING_H_
