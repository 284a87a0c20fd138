#include "kernels/order/histogram.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/reducers/edges.h"
#include "kernels/types/status_macros.h"

namespace warpfold::core {
namespace {

absl::StatusOr<Range> RangeOfData(Workspace& workspace, const Members& members, int64_t bins) {
  FindRange find;
  WARPFOLD_ASSIGN_OR_RETURN(find.all, workspace.NewZeroed<FindRange::Found>());
  WARPFOLD_RETURN_IF_ERROR(workspace.Sweep(members, find, {}));
  WARPFOLD_ASSIGN_OR_RETURN(const FindRange::Found found, workspace.Get(find.all));
  if (found.any == 0) return Range{0, 1};
  return DefaultRange(ValueOfRadixKey(members.layout.a, found.last),
                      ValueOfRadixKey(members.layout.a, ~found.first_complement), bins);
}

}  // namespace

int64_t Histogram::Bytes(const GroupedPlan& plan) {
  const int64_t bins = plan.plan().order.bins;
  const int64_t counters = SaturatingProduct(plan.Groups(plan.elements()), bins + 2);
  return SaturatingProduct(SaturatingSum(counters, bins + 1), sizeof(Word));
}

absl::Status Histogram::Start(Heap& heap, Workspace& workspace, const GroupedPlan& plan,
                              const Members& members) {
  const OrderOptions& order = plan.plan().order;
  std::optional<Range> range = order.range;
  if (!range) {
    WARPFOLD_ASSIGN_OR_RETURN(range, RangeOfData(workspace, members, order.bins));
  }
  groups_ = plan.Groups(plan.elements());
  WARPFOLD_ASSIGN_OR_RETURN(buffer_, heap.Allocate(Bytes(plan)));
  counters_ = {reinterpret_cast<Word*>(buffer_->data()), groups_ * (order.bins + 2)};
  auto* const on_device = reinterpret_cast<double*>(counters_.words + counters_.count);
  visitor_.emplace(*range, order.bins, on_device, groups_);

  edges_ = Edges(*range, order.bins);
  WARPFOLD_RETURN_IF_ERROR(
      workspace.worker().Zero(counters_.words, counters_.count * sizeof(Word)));
  WARPFOLD_RETURN_IF_ERROR(
      workspace.worker().Fetch(on_device, edges_.data(), edges_.size() * sizeof(double)));
  // The bins lie between the edges as doubles, so the counts do not depend on the result's type.
  if (const DType to = plan.plan().layout.options.result_dtype; to != DType::kF64) {
    edges_ = Edges(*range, order.bins, to);
  }
  return absl::OkStatus();
}

int64_t Histogram::FirstCounter(Op op) const {
  if (op == Op::kHistogramBelow) return counters_.count - 2 * groups_;
  return op == Op::kHistogramAbove ? counters_.count - groups_ : 0;
}

absl::Status Histogram::Deliver(Workspace& workspace, Op op, int64_t count, Plane to) {
  Word* const from =
      counters_.words + (op == Op::kHistogramEdges ? counters_.count : FirstCounter(op));
  if (op == Op::kHistogramEdges) {
    WARPFOLD_RETURN_IF_ERROR(workspace.worker().Fetch(from, edges_.data(), count * sizeof(double)));
  }
  return workspace.Map(MoveResults{.values = from, .to = to}, count);
}

absl::Status Histogram::Read(Worker& worker, Op op, int64_t first, std::span<uint64_t> values,
                             std::span<Verdict> verdicts) {
  if (values.empty()) return absl::OkStatus();
  std::ranges::fill(verdicts, Verdict::kValid);
  if (op == Op::kHistogramEdges) {
    std::ranges::transform(std::span(edges_).subspan(first, values.size()), values.begin(),
                           [](double edge) { return ToBits(edge); });
    return absl::OkStatus();
  }
  first += FirstCounter(op);
  if (counters_.count > Counters::kFast) {
    return worker.Fetch(values.data(), counters_.words + first,
                        static_cast<int64_t>(values.size_bytes()));
  }
  if (fetched_.empty()) {
    std::vector<Word> all(counters_.count);
    WARPFOLD_RETURN_IF_ERROR(
        worker.Fetch(all.data(), counters_.words, counters_.count * int64_t{sizeof(Word)}));
    fetched_ = std::move(all);
  }
  std::ranges::copy(std::span(fetched_).subspan(first, values.size()), values.begin());
  return absl::OkStatus();
}

}  // namespace warpfold::core
