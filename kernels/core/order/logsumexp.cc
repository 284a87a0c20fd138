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

absl::StatusOr<Plane> ReadPlane(Workspace& workspace, GroupedReduction& from, Op op,
                                int64_t groups) {
  WARPFOLD_ASSIGN_OR_RETURN(std::byte* const bytes, workspace.New<std::byte>(Plane::Bytes(groups)));
  const Plane plane = Plane::At(bytes, groups);
  WARPFOLD_RETURN_IF_ERROR(ReadInto(workspace, from, op, plane, groups));
  return plane;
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
  Peaks peaks{ResultType(Op::kMax, members.layout)};
  WARPFOLD_ASSIGN_OR_RETURN(peaks.values, ReadPlane(workspace, extremes, Op::kMax, groups));
  WARPFOLD_ASSIGN_OR_RETURN(peaks.positions, ReadPlane(workspace, extremes, Op::kArgmax, groups));
  WARPFOLD_ASSIGN_OR_RETURN(auto* const terms, workspace.New<double>(std::min(count, kStepTerms)));

  for (int64_t done = 0; done < count; done += kStepTerms) {
    WriteTerms step{members, peaks, terms};
    step.members.run = Slice(members.layout, members.run, done, kStepTerms);
    if (members.keys != nullptr) {
      step.members.keys += done / members.segments.columns * Info(members.key_type).bytes;
    }
    WARPFOLD_RETURN_IF_ERROR(workspace.order().Map(step, step.members.run.count));
    WARPFOLD_RETURN_IF_ERROR(
        sum.Add(workspace.lane(), {.a = Data::OnDevice(reinterpret_cast<const std::byte*>(terms)),
                                   .keys = Data::OnDevice(step.members.keys),
                                   .count = step.members.run.count}));
  }
  WARPFOLD_RETURN_IF_ERROR(sum.Finish(workspace.lane()));
  WARPFOLD_RETURN_IF_ERROR(ReadInto(workspace, sum, Op::kSum, results, groups));
  return workspace.order().Map(EndLogsumexp{peaks, results}, groups);
}

}  // namespace warpfold::core
