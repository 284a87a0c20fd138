#include "kernels/plan/grouping.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_join.h"
#include "kernels/types/invalid.h"
#include "kernels/types/status_macros.h"

namespace warpfold::core {

namespace {

struct Axis {
  int64_t extent;
  bool reduced;
};

// Drops axes of extent 1 and joins neighbours of a kind, which moves no element.
std::vector<Axis> Simplify(std::span<const int64_t> shape, const std::vector<bool>& reduced) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    if (axes.empty() || axes.back().reduced != reduced[i]) {
      axes.push_back({shape[i], reduced[i]});
    } else if (axes.back().extent != kUnknownLength) {
      axes.back().extent *= shape[i];
    }
  }
  return axes;
}

}  // namespace

GroupedPlan::GroupedPlan(Plan plan, std::span<const int64_t> shape, Grouping grouping)
    : plan_(std::move(plan)),
      shape_(shape.begin(), shape.end()),
      grouping_(std::make_shared<Grouping>(std::move(grouping))) {}

absl::StatusOr<GroupedPlan> GroupedPlan::Make(Query query, std::span<const int64_t> shape,
                                              Grouping grouping) {
  if (IsOpen(shape) && Product(shape.subspan(1)) == 0) {
    return Invalid("shape [%s] has empty rows, so its length cannot be left open",
                   absl::StrJoin(shape, ", "));
  }
  WARPFOLD_ASSIGN_OR_RETURN(Plan plan, MakePlan(std::move(query)));
  GroupedPlan grouped(std::move(plan), shape, std::move(grouping));
  WARPFOLD_RETURN_IF_ERROR(
      std::visit([&](const auto& by) { return grouped.Arrange(by); }, grouped.grouping()));
  return grouped;
}

GroupedPlan GroupedPlan::With(Plan plan) const {
  GroupedPlan other = *this;
  other.plan_ = std::move(plan);
  return other;
}

absl::Status GroupedPlan::Arrange(Whole /*by*/) {
  ByAxes all{std::vector<int64_t>(shape_.size())};
  std::iota(all.axes.begin(), all.axes.end(), 0);
  return Arrange(all);
}

absl::Status GroupedPlan::Arrange(const ByAxes& by) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<bool> reduced, ReducedAxes(by, std::ssize(shape_)));
  for (size_t i = 0; i < shape_.size(); ++i) {
    if (!reduced[i]) result_shape_.push_back(shape_[i]);
  }
  if (IsOpen(shape_)) elements_per_result_row_ = Product(std::span(shape_).subspan(1));
  if (std::ranges::count(shape_, 0) > 0) {  // Every group is an empty segment.
    segments_.count = Product(result_shape_);
    return absl::OkStatus();
  }

  std::vector<Axis> axes = Simplify(shape_, reduced);
  const auto take = [&axes] {
    const int64_t extent = axes.back().extent;
    axes.pop_back();
    return extent;
  };
  if (axes.size() > 1 && !axes.back().reduced) segments_.columns = take();
  segments_.rows = (IsOpen(shape_) ? INT64_MAX : Product(shape_)) / segments_.columns;
  segments_.length = !axes.empty() && axes.back().reduced ? take() : 1;
  if (segments_.length == kUnknownLength) segments_.length = segments_.rows;
  segments_.count = CeilDiv(segments_.rows, segments_.length);
  if (axes.size() > 1) {
    while (!axes.empty()) segments_.outer_extents[segments_.outer_axes++] = take();
  }
  return absl::OkStatus();
}

absl::Status GroupedPlan::Arrange(const ByBlock& by) {
  WARPFOLD_RETURN_IF_ERROR(CheckBlock(by));
  segments_.rows = IsOpen(shape_) ? INT64_MAX : Product(shape_);
  segments_.length = by.size;
  segments_.count = CeilDiv(segments_.rows, by.size);
  segments_.absolute_positions = true;
  result_shape_ = {IsOpen(shape_) ? kUnknownLength : segments_.count};
  elements_per_result_row_ = by.size;
  return absl::OkStatus();
}

absl::Status GroupedPlan::Arrange(const ByOffsets& by) {
  const int64_t count = by.on_device.value_or(std::ssize(by.offsets));
  WARPFOLD_RETURN_IF_ERROR(CheckOffsetsShape({&count, 1}, shape_));
  segments_.rows = IsOpen(shape_) ? INT64_MAX : shape_[0];
  WARPFOLD_RETURN_IF_ERROR(CheckOffsets(by.offsets, segments_.rows));
  segments_.count = count - 1;
  segments_.absolute_positions = true;
  ArrangeRows(segments_.count, 1);
  return absl::OkStatus();
}

absl::Status GroupedPlan::Arrange(const ByKeys& by) {
  WARPFOLD_RETURN_IF_ERROR(CheckIntegers("keys", by.dtype));
  if (by.rank < 0 || by.rank > std::ssize(shape_) || (by.rank == 0 && IsOpen(shape_))) {
    return Invalid("keys of rank %d are not shaped like the leading axes of shape [%s]", by.rank,
                   absl::StrJoin(shape_, ", "));
  }
  WARPFOLD_RETURN_IF_ERROR(CheckGroupCount(by.groups));
  ArrangeRows(by.groups, by.rank);
  return absl::OkStatus();
}

// For groupings that put the rows of the first `rank` axes into `groups`, and keep the other axes.
void GroupedPlan::ArrangeRows(int64_t groups, int rank) {
  const std::span<const int64_t> trailing = std::span(shape_).subspan(rank);
  segments_.columns = Product(trailing);
  result_shape_ = {groups};
  result_shape_.insert(result_shape_.end(), trailing.begin(), trailing.end());
}

absl::Status GroupedPlan::Close(int64_t elements) {
  if (!IsOpen(shape_)) return absl::OkStatus();
  shape_[0] = elements / Product(std::span(shape_).subspan(1));
  if (IsOpen(result_shape_)) result_shape_[0] = CeilDiv(elements, elements_per_result_row_);
  segments_.rows = elements / segments_.columns;
  if (segments_.length > 0) segments_.count = CeilDiv(segments_.rows, segments_.length);
  return CheckOffsets(offsets(), segments_.rows);
}

int64_t GroupedPlan::Groups(int64_t elements) const {
  if (!IsOpen(result_shape_)) return Product(result_shape_);
  return SaturatingProduct(CeilDiv(elements, elements_per_result_row_),
                           Product(std::span(result_shape_).subspan(1)));
}

bool GroupedPlan::open() const { return IsOpen(shape_); }

int64_t GroupedPlan::elements() const { return open() ? 0 : Product(shape_); }

std::vector<int64_t> GroupedPlan::ResultShape(Op op) const {
  return core::ResultShape(op, result_shape_, plan_.LastAxis(op));
}

int64_t GroupedPlan::Values(Op op, int64_t elements) const {
  return SaturatingProduct(op == Op::kHistogramEdges ? 1 : Groups(elements),
                           plan_.LastAxis(op).value_or(1));
}

Arrays GroupedPlan::arrays() const {
  return Arrays(plan_.layout, keys() != nullptr ? Info(keys()->dtype).bytes : 0, columns());
}

std::span<const int64_t> GroupedPlan::offsets() const {
  const auto* const by = std::get_if<ByOffsets>(grouping_.get());
  return by != nullptr ? by->offsets : std::span<const int64_t>();
}

bool GroupedPlan::offsets_on_device() const {
  const auto* const by = std::get_if<ByOffsets>(grouping_.get());
  return by != nullptr && by->on_device.has_value();
}

Segments GroupedPlan::segments() const {
  Segments segments = segments_;
  segments.offsets = offsets().data();
  return segments;
}

}  // namespace warpfold::core
