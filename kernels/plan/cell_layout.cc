#include "kernels/plan/cell_layout.h"

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"

namespace warpfold::core {
namespace {

using Axes = absl::InlinedVector<CellAxis, Cells::kMostAxes>;

// Puts the axes in the order of memory, and joins each to the one within if it only continues that.
// They come innermost first, and `steps` says whether those must continue too.
Axes Simplify(Axes axes, bool steps) {
  // An axis that repeats one element goes last, since it says nothing about memory.
  std::ranges::sort(axes, {}, [](const CellAxis& axis) {
    return std::pair(static_cast<uint64_t>(std::abs(axis.stride)) - 1, axis.step);
  });
  Axes joined;
  for (const CellAxis& axis : axes) {
    CellAxis* const within = joined.empty() ? nullptr : &joined.back();
    if (within != nullptr && axis.stride == SaturatingProduct(within->stride, within->extent) &&
        (!steps || axis.step == within->step * within->extent)) {
      within->extent *= axis.extent;
    } else {
      joined.push_back(axis);
    }
  }
  if (joined.empty()) joined.push_back({.extent = 1, .stride = 1, .step = 1});
  return joined;
}

// Which axes a grouping reduces. For keys and offsets those are the axes of the rows.
std::vector<bool> Reduced(const GroupedPlan& plan) {
  const size_t rank = plan.shape().size();
  if (const auto* const by = std::get_if<ByAxes>(&plan.grouping())) {
    return *ReducedAxes(*by, static_cast<int64_t>(rank));
  }
  const size_t leading = plan.keys() != nullptr                               ? plan.keys()->rank
                         : std::holds_alternative<ByOffsets>(plan.grouping()) ? 1
                                                                              : rank;
  std::vector<bool> reduced(rank);
  std::fill_n(reduced.begin(), leading, true);
  return reduced;
}

}  // namespace

std::optional<Cells> CellsOf(const GroupedPlan& plan, std::span<const int64_t> strides,
                             bool positions) {
  if (plan.elements() == 0 || plan.Groups(0) == 0) return std::nullopt;
  const std::vector<bool> is_reduced = Reduced(plan);
  Axes kept;
  Axes reduced;
  int64_t packed = 1;
  for (size_t i = is_reduced.size(); i-- > 0;) {
    const int64_t extent = plan.shape()[i];
    Axes& axes = is_reduced[i] ? reduced : kept;
    const int64_t step = axes.empty() ? 1 : axes.back().step * axes.back().extent;
    if (extent > 1) axes.push_back({extent, strides.empty() ? packed : strides[i], step});
    packed *= extent;
  }

  Cells cells{
      .segmented = plan.keys() != nullptr || std::holds_alternative<ByOffsets>(plan.grouping()),
      .ordered = plan.keys() != nullptr};
  const auto* const blocks = std::get_if<ByBlock>(&plan.grouping());
  kept = Simplify(std::move(kept), true);
  reduced = Simplify(std::move(reduced), positions || cells.segmented || blocks != nullptr);
  if (cells.segmented) {
    if (kept.size() > 1 || reduced.size() > 1) return std::nullopt;
    kept.push_back({.extent = plan.result_shape()[0], .step = plan.columns()});
  } else if (blocks != nullptr) {
    if (reduced.size() > 1 || reduced[0].stride != 1) return std::nullopt;
    cells.blocked_elements = plan.elements();
    reduced[0].extent = std::min(blocks->size, plan.elements());
    kept[0] = {plan.Groups(0), reduced[0].extent, 1};
  }
  // Beyond the innermost, the order of the result matters more than that of the input.
  if (!cells.segmented) std::ranges::sort(kept.begin() + 1, kept.end(), {}, &CellAxis::step);
  if (std::max(kept.size(), reduced.size()) > Cells::kMostAxes) return std::nullopt;
  cells.kept_count = static_cast<int>(kept.size());
  cells.reduced_count = static_cast<int>(reduced.size());
  std::ranges::copy(kept, cells.kept);
  std::ranges::copy(reduced, cells.reduced);
  const bool fits = cells.count() <= Cells::kMostCells && cells.members() <= Cells::kMostMembers;
  return fits ? std::optional(cells) : std::nullopt;
}

bool TakesEveryElement(const Layout& layout) {
  return !layout.paired && !layout.filter.active && layout.options.nan != NanPolicy::kSkip;
}

std::optional<CellJob> CellJob::For(const GroupTuning& tuning, const GroupedPlan& plan,
                                    std::span<const int64_t> strides) {
  CellWork work;
  work.layout = plan.plan().layout;
  work.whole = plan.whole() && strides.empty();
  if (tuning.cell_scratch == nullptr || !TakesEveryElement(work.layout) ||
      work.layout.reducers.Has(Reducer::kFirstNan)) {
    return std::nullopt;
  }
  bool positions = false;
  Output& output = work.output;
  for (const Op op : plan.plan().ops) {
    positions |= op == Op::kArgmin || op == Op::kArgmax;
    if (std::count(output.ops, output.ops + output.op_count, op) == 0)
      output.ops[output.op_count++] = op;
  }
  const std::optional<Cells> cells = CellsOf(plan, strides, positions);
  if (!cells || output.op_count == 0) return std::nullopt;
  work.cells = *cells;
  return For(tuning, work);
}

std::optional<CellJob> CellJob::Seeded(const GroupTuning& tuning, const GroupedPlan& plan,
                                       std::span<const int64_t> strides) {
  // With no rows every segment is empty, so no element is read, and one row describes it as well.
  Shape shape = plan.shape();
  if (plan.elements() == 0) {
    std::fill_n(shape.begin(), plan.keys()->rank, 1);
    strides = {};
  }
  const Layout& layout = plan.plan().layout;
  Query query{.ops = plan.plan().ops, .a = layout.a};
  query.options = layout.options;
  const absl::StatusOr<GroupedPlan> filled = GroupedPlan::Make(query, shape, *plan.keys());
  std::optional<CellJob> job = filled.ok() ? For(tuning, *filled, strides) : std::nullopt;
  if (!job) return std::nullopt;
  job->work.cells.seeded = true;
  return For(tuning, job->work);
}

std::optional<CellJob> CellJob::For(const GroupTuning& tuning, const CellWork& work) {
  const std::optional<int64_t> bytes =
      tuning.cell_scratch != nullptr ? tuning.cell_scratch(work) : std::nullopt;
  return bytes ? std::optional(CellJob{work, *bytes}) : std::nullopt;
}

}  // namespace warpfold::core
