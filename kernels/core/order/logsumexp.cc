#include "kernels/core/order/logsumexp.h"

#include <algorithm>
#include <array>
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

// These two put the terms of a step into `terms`, and return how many numbers those are.
absl::StatusOr<int64_t> WriteForGroups(Workspace& workspace, const Members& step,
                                       const Peaks& peaks, Counters counts, double* terms) {
  // The sweep passes over the elements that take no part.
  WARPFOLD_RETURN_IF_ERROR(workspace.kernels().Zero(terms, step.run.count * sizeof(double)));
  WARPFOLD_RETURN_IF_ERROR(
      workspace.order().Sweep(step, WriteTerms{.peaks = peaks, .terms = terms}, counts));
  return step.run.count;
}

absl::StatusOr<int64_t> CondenseWhole(Workspace& workspace, const Members& step,
                                      const CondenseTerms& visitor, Counters counts) {
  WARPFOLD_RETURN_IF_ERROR(workspace.kernels().Zero(visitor.count, sizeof(Word)));
  WARPFOLD_RETURN_IF_ERROR(workspace.order().Sweep(step, visitor, counts));
  WARPFOLD_ASSIGN_OR_RETURN(const Word listed, workspace.Get(visitor.count));
  return static_cast<int64_t>(listed);
}

}  // namespace

absl::StatusOr<std::unique_ptr<GroupedReduction>> NewTermSum(Backend& backend, MemoryBudget& budget,
                                                             const GroupedPlan& plan) {
  const std::array open = {kOpenExtent};
  WARPFOLD_ASSIGN_OR_RETURN(
      GroupedPlan sum, GroupedPlan::Make({.ops = {Op::kSum}, .a = DType::kF64}, open, Whole{}));
  if (plan.whole()) return GroupedReduction::Create(backend, budget, std::move(sum));
  Plan terms = sum.plan();
  // The terms of dropped elements are zeros, but only the filter excuses their keys.
  if (plan.keys() != nullptr) terms.layout.filter = plan.plan().layout.filter;
  return GroupedReduction::Create(backend, budget, plan.With(std::move(terms)));
}

int64_t LogsumexpBytes(const GroupedPlan& plan) {
  return SaturatingSum(std::min(plan.elements(), kStepTerms) * int64_t{sizeof(double)},
                       SaturatingProduct(Plane::Bytes(plan.Groups(plan.elements())), 2));
}

absl::Status Logsumexp(Workspace& workspace, const Members& members, GroupedReduction& extremes,
                       GroupedReduction& sum, Plane results) {
  const int64_t count = members.run.count;
  const int64_t groups = extremes.plan().Groups(count);
  WARPFOLD_ASSIGN_OR_RETURN(std::byte* const bytes, workspace.New<std::byte>(Plane::Bytes(groups)));
  const Peaks peaks{ResultType(Op::kMax, members.layout), Plane::At(bytes, groups)};
  WARPFOLD_RETURN_IF_ERROR(ReadInto(workspace, extremes, Op::kMax, peaks.plane, groups));
  WARPFOLD_ASSIGN_OR_RETURN(auto* const terms, workspace.New<double>(std::min(count, kStepTerms)));
  WARPFOLD_ASSIGN_OR_RETURN(auto* const counts, workspace.NewZeroed<Word>(groups + 1));
  CondenseTerms condense{.terms = terms,
                         .capacity = static_cast<Word>(std::min(count, kStepTerms)),
                         .count = counts + groups};
  if (members.whole) {
    WARPFOLD_ASSIGN_OR_RETURN(const uint64_t bits, workspace.Get(peaks.plane.values));
    condense.peak = Peaks::At(peaks.dtype, &bits, 0);
  }

  // A whole array nearly always condenses enough to go in one step.
  int64_t step_terms = members.whole ? count : kStepTerms;
  for (int64_t done = 0; done < count;) {
    Members step = members;
    step.run = Slice(members.layout, members.run, done, step_terms);
    if (step.keys != nullptr) step.keys += done / step.segments.columns * Info(step.key_type).bytes;
    WARPFOLD_ASSIGN_OR_RETURN(
        const int64_t listed,
        step.whole ? CondenseWhole(workspace, step, condense, {counts, groups})
                   : WriteForGroups(workspace, step, peaks, {counts, groups}, terms));
    if (listed > kStepTerms) {
      step_terms = kStepTerms;
      WARPFOLD_RETURN_IF_ERROR(workspace.kernels().Zero(counts, sizeof(Word)));
      continue;
    }
    done += step_terms;
    WARPFOLD_RETURN_IF_ERROR(
        sum.Add(workspace.lane(), {.a = Data::OnDevice(reinterpret_cast<const std::byte*>(terms)),
                                   .keys = Data::OnDevice(step.keys),
                                   .filter = Data::OnDevice(step.run.filter),
                                   .count = listed}));
  }
  WARPFOLD_RETURN_IF_ERROR(sum.Finish(workspace.lane()));
  WARPFOLD_RETURN_IF_ERROR(ReadInto(workspace, sum, Op::kSum, results, groups));
  return workspace.order().Map(EndLogsumexp{peaks, counts, results}, groups);
}

}  // namespace warpfold::core
