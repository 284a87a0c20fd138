#include "kernels/core/order/logsumexp.h"

#include <algorithm>
#include <utility>

#include "kernels/core/status_macros.h"

namespace warpfold::core {
namespace {

// The terms in memory at a time: enough to dwarf a launch.
constexpr int64_t kStepTerms = int64_t{1} << 25;

absl::Status ReadInto(Workspace& workspace, GroupedReduction& from, Op op, Plane to,
                      size_t groups) {
  return from.Read(workspace.lane(), op, 0, {to.values, groups}, {to.verdicts, groups});
}

absl::StatusOr<WriteTerms> ReadPeaks(Workspace& workspace, const Members& members,
                                     GroupedReduction& extremes, int64_t groups) {
  WARPFOLD_ASSIGN_OR_RETURN(std::byte* const bytes, workspace.New<std::byte>(Plane::Bytes(groups)));
  WriteTerms write{.peaks = {ResultType(Op::kMax, members.layout), Plane::At(bytes, groups)},
                   .whole = members.whole};
  WARPFOLD_RETURN_IF_ERROR(ReadInto(workspace, extremes, Op::kMax, write.peaks.plane, groups));
  if (write.whole) {
    WARPFOLD_ASSIGN_OR_RETURN(const uint64_t bits, workspace.Get(write.peaks.plane.values));
    write.peak = Peaks::At(write.peaks.dtype, &bits, 0);
  }
  return write;
}

}  // namespace

absl::StatusOr<std::unique_ptr<GroupedReduction>> NewTermSum(Backend& backend, MemoryBudget& budget,
                                                             const GroupedPlan& plan) {
  WARPFOLD_ASSIGN_OR_RETURN(Plan sum, MakePlan({.ops = {Op::kSum}, .a = DType::kF64}));
  return GroupedReduction::Create(backend, budget, plan.With(std::move(sum)));
}

int64_t LogsumexpBytes(const GroupedPlan& plan) {
  return SaturatingSum(std::min(plan.elements(), kStepTerms) * int64_t{sizeof(double)},
                       SaturatingProduct(Plane::Bytes(plan.Groups(plan.elements())), 2));
}

absl::Status Logsumexp(Workspace& workspace, const Members& members, GroupedReduction& extremes,
                       GroupedReduction& sum, Plane results) {
  const int64_t count = members.run.count;
  const int64_t groups = extremes.plan().Groups(count);
  WARPFOLD_ASSIGN_OR_RETURN(WriteTerms write, ReadPeaks(workspace, members, extremes, groups));
  WARPFOLD_ASSIGN_OR_RETURN(write.terms, workspace.New<double>(std::min(count, kStepTerms)));
  WARPFOLD_ASSIGN_OR_RETURN(auto* const counts, workspace.NewZeroed<Word>(groups));

  for (int64_t done = 0; done < count; done += kStepTerms) {
    Members step = members;
    step.run = Slice(members.layout, members.run, done, kStepTerms);
    if (step.keys != nullptr) step.keys += done / step.segments.columns * Info(step.key_type).bytes;
    if (!step.plain() || step.skips()) {  // The sweep passes over some.
      WARPFOLD_RETURN_IF_ERROR(
          workspace.kernels().Zero(write.terms, step.run.count * sizeof(double)));
    }
    WARPFOLD_RETURN_IF_ERROR(workspace.order().Sweep(step, write, {counts, groups}));
    WARPFOLD_RETURN_IF_ERROR(sum.Add(
        workspace.lane(), {.a = Data::OnDevice(reinterpret_cast<const std::byte*>(write.terms)),
                           .keys = Data::OnDevice(step.keys),
                           .count = step.run.count}));
  }
  WARPFOLD_RETURN_IF_ERROR(sum.Finish(workspace.lane()));
  WARPFOLD_RETURN_IF_ERROR(ReadInto(workspace, sum, Op::kSum, results, groups));
  return workspace.order().Map(EndLogsumexp{write.peaks, counts, results}, groups);
}

}  // namespace warpfold::core
