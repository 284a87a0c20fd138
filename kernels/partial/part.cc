#include "kernels/partial/part.h"

#include <algorithm>
#include <cstddef>
#include <variant>

#include "absl/strings/str_join.h"
#include "kernels/reducers/errors.h"
#include "kernels/types/status_macros.h"

namespace warpfold::partial {
namespace {

using core::Invalid;

absl::StatusOr<Box> Place(std::span<const int64_t> shape, std::span<const int64_t> whole,
                          std::span<const int64_t> origin) {
  if (whole.size() != shape.size()) {
    return Invalid("the global shape [%s] does not have the rank of the input's shape [%s]",
                   absl::StrJoin(whole, ", "), absl::StrJoin(shape, ", "));
  }
  Box box;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == kUnknownLength) {
      return Invalid("a part of a larger array needs a known shape, but its length is open");
    }
    const Box::Axis axis{whole[i], origin.empty() ? 0 : origin[i], shape[i]};
    // An open whole may have as many rows as positions can count.
    const int64_t room = axis.whole != kUnknownLength
                             ? axis.whole
                             : (INT64_MAX - 1) / std::max<int64_t>(Product(whole.subspan(1)), 1);
    if (axis.origin < 0 || axis.origin > room - axis.extent) {
      return Invalid(
          "on axis %d, a part of extent %d at origin %d lies outside the global shape [%s]", i,
          axis.extent, axis.origin, absl::StrJoin(whole, ", "));
    }
    box.axes.push_back(axis);
  }
  return box;
}

// How a part is reduced by itself.
struct Local {
  std::vector<int64_t> shape;
  core::Grouping grouping;
  // If the grouping adds a first axis to the results: the range of it that the part reaches.
  std::optional<Box::Axis> groups;
};

absl::StatusOr<Local> CutBlocks(const core::GroupedPlan& whole, int64_t size, const Box& box,
                                std::span<const int64_t> shape, core::MemoryBudget::Lease& lease) {
  if (!box.Consecutive()) {
    return Invalid(
        "blocks need a part whose elements are consecutive, but shape [%s] in [%s] has gaps",
        absl::StrJoin(shape, ", "), absl::StrJoin(whole.shape(), ", "));
  }
  const int64_t elements = Product(shape);
  const int64_t start = elements == 0 ? 0 : box.InWhole(0);
  const int64_t blocks = elements == 0 ? 0 : (start + elements - 1) / size - start / size + 1;
  const Box::Axis groups{whole.result_shape()[0], start / size, blocks};
  if (start % size == 0 || blocks == 1) {
    return Local{{shape.begin(), shape.end()}, ByBlock{size}, groups};
  }
  WARPFOLD_RETURN_IF_ERROR(lease.Resize(core::SaturatingProduct(blocks + 1, sizeof(int64_t))));
  std::vector<int64_t> offsets(blocks + 1);
  for (int64_t i = 1; i < blocks; ++i) offsets[i] = (groups.origin + i) * size - start;
  offsets.back() = elements;
  return Local{{elements}, core::ByOffsets{std::move(offsets)}, groups};
}

// Keeps the segments that reach into the rows, so that a small part of many segments is cheap.
Local CutSegments(std::span<const int64_t> all, Box::Axis rows, std::span<const int64_t> shape) {
  const int64_t end = rows.origin + rows.extent;
  const auto first = std::upper_bound(all.begin() + 1, all.end(), rows.origin) - 1;
  const auto last = std::lower_bound(first, all.end() - 1, end);
  std::vector<int64_t> offsets(first, last + 1);
  for (int64_t& offset : offsets) offset = std::clamp(offset, rows.origin, end) - rows.origin;
  return {{shape.begin(), shape.end()},
          core::ByOffsets{std::move(offsets)},
          Box::Axis{std::ssize(all) - 1, first - all.begin(), last - first}};
}

absl::StatusOr<Local> Cut(const core::GroupedPlan& whole, const Box& box,
                          std::span<const int64_t> shape, core::MemoryBudget::Lease& lease) {
  if (const auto* by = std::get_if<ByBlock>(&whole.grouping())) {
    return CutBlocks(whole, by->size, box, shape, lease);
  }
  if (!whole.offsets().empty()) return CutSegments(whole.offsets(), box.axes[0], shape);
  Local local{{shape.begin(), shape.end()}, whole.grouping(), std::nullopt};
  if (const core::ByKeys* by = whole.keys()) local.groups = {by->groups, 0, by->groups};
  return local;
}

}  // namespace

absl::StatusOr<Part> Part::Make(core::Query query, std::span<const int64_t> shape,
                                core::Grouping grouping, const Partial& placement,
                                core::MemoryBudget& budget) {
  const std::vector<int64_t>& origin = placement.origin;
  if (!origin.empty() && origin.size() != shape.size()) {
    return Invalid("the origin [%s] does not have the rank of the input's shape [%s]",
                   absl::StrJoin(origin, ", "), absl::StrJoin(shape, ", "));
  }
  const std::span<const int64_t> whole_shape =
      placement.global_shape ? *placement.global_shape : shape;
  WARPFOLD_RETURN_IF_ERROR(CheckWholeShape(whole_shape));
  WARPFOLD_ASSIGN_OR_RETURN(core::GroupedPlan whole,
                            core::GroupedPlan::Make(query, whole_shape, std::move(grouping)));
  WARPFOLD_ASSIGN_OR_RETURN(Header header, Header::Of(whole));
  if (!placement.global_shape) {
    if (std::ranges::count(origin, 0) < std::ssize(origin)) {
      return Invalid("the origin [%s] needs a global shape", absl::StrJoin(origin, ", "));
    }
    return Part(std::move(whole), std::move(header));  // Maps with no axes change nothing.
  }

  WARPFOLD_ASSIGN_OR_RETURN(const Box box, Place(shape, whole_shape, origin));
  WARPFOLD_RETURN_IF_ERROR(header.MakePlan().status());
  auto lease = std::make_shared<core::MemoryBudget::Lease>(budget);
  WARPFOLD_ASSIGN_OR_RETURN(Local local, Cut(whole, box, shape, *lease));
  WARPFOLD_ASSIGN_OR_RETURN(
      core::GroupedPlan plan,
      core::GroupedPlan::Make(std::move(query), local.shape, std::move(local.grouping)));

  const std::vector<bool> counted = header.PositionAxes();
  Part part(std::move(plan), std::move(header));
  part.maps_ = {box, box.Select(counted, false), box.Select(counted, true)};
  if (local.groups) part.maps_.groups.axes.insert(part.maps_.groups.axes.begin(), *local.groups);
  part.lease_ = std::move(lease);
  return part;
}

core::ReductionOptions Part::Configure(core::ReductionOptions options) const {
  options.keep_states = true;
  options.element_in_whole = [box = maps_.elements](int64_t index) { return box.InWhole(index); };
  options.key_in_whole = [box = maps_.positions](int64_t row) { return box.InWhole(row); };
  return options;
}

Header Part::MakeHeader(int64_t elements) const {
  Header header = header_;
  if (plan_.open()) header.shape[0] = elements / Product(std::span(header.shape).subspan(1));
  header.covered = elements;
  header.signature =
      (maps_.elements.axes.empty() ? Box::Around(header.shape) : maps_.elements).Signature();
  return header;
}

}  // namespace warpfold::partial
