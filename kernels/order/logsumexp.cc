#include "kernels/order/logsumexp.h"

#include <algorithm>
#include <utility>

#include "kernels/types/status_macros.h"

namespace warpfold::core {
namespace {

// The terms of groups that are in memory at a time: enough to dwarf a launch.
constexpr int64_t kStepTerms = int64_t{1} << 25;

// A whole array's terms go straight to a few replicas of its sum, whose carries can wait this long.
constexpr int64_t kWholeStepTerms = int64_t{1} << 30;
constexpr int64_t kMostReplicas = 256;

Plan TermSum() { return *MakePlan({.ops = {Op::kSum}, .a = DType::kF64}); }

Members StepOf(Members members, int64_t first, int64_t count) {
  members.chunk = Slice(members.layout, members.chunk, first, count);
  if (members.keys != nullptr) {
    members.keys += first / members.segments.columns * Info(members.key_type).bytes;
  }
  return members;
}

std::optional<CellJob> AsCells(const GroupTuning& tuning, const GroupedPlan& plan) {
  const std::optional<Cells> cells = CellsOf(plan, {}, false);
  if (!cells || cells->ordered || !TakesEveryElement(plan.plan().layout)) return std::nullopt;
  CellWork work;
  work.layout = TermSum().layout;
  work.cells = *cells;
  work.exponentials = true;
  for (const Op op : {Op::kSum, Op::kCount}) work.output.ops[work.output.op_count++] = op;
  work.layout.a = plan.plan().layout.a;
  return CellJob::For(tuning, work);
}

}  // namespace

int64_t Logsumexp::Bytes(const GroupedPlan& plan) const {
  if (cells_) return cells_->scratch_bytes + 2 * plan.Groups(0) * int64_t{sizeof(Word)};
  const int64_t words = plan.whole() ? kMostReplicas * TermSum().layout.words + 2
                                     : std::min(plan.elements(), kStepTerms);
  return SaturatingProduct(SaturatingSum(words, plan.Groups(plan.elements())), sizeof(Word));
}

absl::Status Logsumexp::Reserve(Heap& heap, MemoryBudget& budget, const GroupedPlan& plan,
                                const ReductionOptions& options) {
  replicas_ = std::min(heap.info().groups.spread, kMostReplicas);
  Plan peaks = plan.plan();
  peaks.layout.options.result_dtype = DType::kF64;
  // A NaN that is refused is found elsewhere.
  if (peaks.layout.options.nan == NanPolicy::kError)
    peaks.layout.options.nan = NanPolicy::kPropagate;
  ReductionOptions inner{.resident = options.resident,
                         .sorted_keys = options.sorted_keys,
                         .frugal = options.frugal,
                         .cancelled = options.cancelled,
                         .waits = options.waits,
                         .offsets = options.offsets};
  WARPFOLD_ASSIGN_OR_RETURN(
      peaks_, Reduction::Create(heap, budget, plan.With(peaks.With({Op::kMax})), inner));
  if (plan.whole()) return absl::OkStatus();
  cells_ = AsCells(heap.info().groups, plan);
  if (cells_) return absl::OkStatus();

  Plan terms = TermSum();
  // The terms of dropped elements are zeros, but only the filter excuses their keys.
  if (plan.keys() != nullptr) terms.layout.filter = plan.plan().layout.filter;
  inner.resident = {};
  WARPFOLD_ASSIGN_OR_RETURN(sums_,
                            Reduction::Create(heap, budget, plan.With(std::move(terms)), inner));
  return absl::OkStatus();
}

absl::StatusOr<const uint64_t*> Logsumexp::SumGroups(Workspace& workspace, const Members& members,
                                                     const Peaks& peaks, Counters counts) {
  const int64_t count = members.chunk.count;
  WARPFOLD_ASSIGN_OR_RETURN(auto* const terms, workspace.New<double>(std::min(count, kStepTerms)));
  for (int64_t done = 0; done < count; done += kStepTerms) {
    const Members step = StepOf(members, done, kStepTerms);
    // The sweep passes over the elements that take no part.
    WARPFOLD_RETURN_IF_ERROR(workspace.worker().Zero(terms, step.chunk.count * sizeof(double)));
    WARPFOLD_RETURN_IF_ERROR(
        workspace.Sweep(step, WriteTerms{.peaks = peaks, .terms = terms}, counts));
    WARPFOLD_RETURN_IF_ERROR(sums_->Add(
        workspace.worker(), {.a = Data::OnDevice(reinterpret_cast<const std::byte*>(terms)),
                             .keys = Data::OnDevice(step.keys),
                             .filter = Data::OnDevice(step.chunk.filter),
                             .count = step.chunk.count}));
  }
  WARPFOLD_RETURN_IF_ERROR(sums_->Finish(workspace.worker()));
  return sums_->results(Op::kSum).words();
}

absl::StatusOr<const uint64_t*> Logsumexp::SumCells(Workspace& workspace, const Members& members,
                                                    const Peaks& peaks, Counters counts,
                                                    const CellJob& job) {
  CellWork work = job.work;
  work.cells.data = members.chunk.a;
  work.cells.offsets = members.segments.offsets;
  work.peaks = static_cast<const double*>(peaks.plane.values);
  WARPFOLD_ASSIGN_OR_RETURN(work.scratch, workspace.New<std::byte>(job.scratch_bytes));
  WARPFOLD_ASSIGN_OR_RETURN(work.output.planes[0].values, workspace.New<double>(counts.count));
  work.output.planes[1].values = counts.words;
  WARPFOLD_RETURN_IF_ERROR(workspace.Proceed());
  WARPFOLD_RETURN_IF_ERROR(workspace.worker().ReduceCells(work));
  return work.output.planes[0].words();
}

absl::StatusOr<const uint64_t*> Logsumexp::SumWhole(Workspace& workspace, const Members& members,
                                                    const Peaks& peaks, Counters counts) const {
  const Layout layout = TermSum().layout;
  Table sums{.groups = 1, .replicas = replicas_, .words_per_entry = layout.words, .planar = true};
  WARPFOLD_ASSIGN_OR_RETURN(sums.words, workspace.NewZeroed<Word>(replicas_ * layout.words));
  const SumTerms visitor{.peaks = peaks, .sums = sums, .slot = layout.slot(Reducer::kSum)};
  for (int64_t done = 0; done < members.chunk.count; done += kWholeStepTerms) {
    if (done > 0) WARPFOLD_RETURN_IF_ERROR(workspace.worker().Carry(layout, sums));
    WARPFOLD_RETURN_IF_ERROR(
        workspace.Sweep(StepOf(members, done, kWholeStepTerms), visitor, counts));
  }
  // One float sum has no fault to note.
  WARPFOLD_ASSIGN_OR_RETURN(std::byte* const bytes, workspace.New<std::byte>(Plane::Bytes(1)));
  Output output;
  output.op_count = 1;
  output.ops[0] = Op::kSum;
  output.planes[0] = Plane::At(bytes, 1);
  WARPFOLD_RETURN_IF_ERROR(workspace.worker().Finalize({layout, output, sums, 1}));
  return output.planes[0].words();
}

absl::Status Logsumexp::Compute(Workspace& workspace, const Chunk& input, const Members& members,
                                Plane results) {
  WARPFOLD_RETURN_IF_ERROR(workspace.Proceed());
  WARPFOLD_RETURN_IF_ERROR(peaks_->Add(workspace.worker(), input));
  WARPFOLD_RETURN_IF_ERROR(peaks_->Finish(workspace.worker()));
  const Peaks peaks{ResultType(Op::kMax, peaks_->plan().plan().layout), peaks_->results(Op::kMax)};

  Counters counts{.count = peaks_->plan().Groups(input.count)};
  WARPFOLD_ASSIGN_OR_RETURN(counts.words, workspace.NewZeroed<Word>(counts.count));
  WARPFOLD_ASSIGN_OR_RETURN(const uint64_t* const sums,
                            members.whole ? SumWhole(workspace, members, peaks, counts)
                            : cells_      ? SumCells(workspace, members, peaks, counts, *cells_)
                                          : SumGroups(workspace, members, peaks, counts));
  return workspace.Map(
      EndLogsumexp{peaks, counts.words, sums, members.layout.options.result_dtype, results},
      counts.count);
}

}  // namespace warpfold::core
