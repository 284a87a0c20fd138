#include "kernels/compute/execution.h"

#include <algorithm>
#include <utility>

#include "kernels/backend/passes/map_function.h"
#include "kernels/plan/faults.h"
#include "kernels/types/invalid.h"
#include "kernels/types/status_macros.h"

namespace warpfold::compute {
namespace {

using Use = Plan::Use;

// With `a` read where it lies.
Placed InPlace(Placed placed) {
  if (placed.views.a) placed.packed.a = core::Data::OnDevice(placed.views.a->data);
  placed.views.a.reset();
  return placed;
}

}  // namespace

absl::StatusOr<std::optional<core::CellJob>> Execution::PlanCells(
    const Plan::Checked& checked, const core::CallerStream& stream) {
  if (checked.operands.Find(Role::kInitial) && checked.plan.Groups(0) > 0) {
    const std::optional<core::CellJob> job =
        core::CellJob::Seeded(stream.info().groups, checked.plan, checked.operands.strides());
    if (job) return job;
    return core::Invalid(
        "with initial values, one stride must lead from row to row of a and one along its rows; "
        "the limits are %d rows and %d results",
        core::Cells::kMostMembers, core::Cells::kMostCells);
  }
  return core::Reduction::PlanCells(
      stream, checked.plan,
      {.resident = InPlace(checked.operands.Unplaced()).packed, .sorted_keys = checked.sorted_keys},
      checked.permuted ? Shape{} : checked.operands.strides());
}

// A reduction leases all that it will allocate, so one that is only made tells the size.
int64_t Execution::ScratchBytes(const Plan::Checked& checked, core::CallerStream& stream, Use use) {
  Execution trial(checked, stream, use);
  core::ReductionOptions options;
  if (use != Use::kWords) {
    for (const Op op : checked.plan.plan().ops) options.destinations[op] = {};
  }
  // Only a size that has stuck at INT64_MAX can be refused.
  if (!trial.Prepare(checked.operands.Unplaced(), std::move(options)).ok()) return INT64_MAX;
  return core::SaturatingSum(trial.budget_.used(), trial.OwnBytes());
}

// The verdicts of outputs that have no validity array, and the offsets. Finishing words takes no
// larger a table than making them did.
int64_t Execution::OwnBytes() const {
  const core::GroupedPlan& plan = checked_.plan;
  constexpr int64_t kPadding = 256;
  int64_t bytes = Scratch::kSlackBytes;
  for (const Op op : plan.plan().ops) {
    if (!walks_cells())
      bytes = core::SaturatingSum(bytes, core::SaturatingSum(plan.Values(op, 0), kPadding));
  }
  if (!plan.offsets_on_device()) return bytes;
  return core::SaturatingSum(bytes,
                             core::SaturatingProduct(plan.segments().count + 1, sizeof(int64_t)));
}

template <class T>
absl::StatusOr<T*> Execution::New(int64_t count) {
  WARPFOLD_ASSIGN_OR_RETURN(buffers_.emplace_back(), scratch_.Allocate(count * int64_t{sizeof(T)}));
  return reinterpret_cast<T*>(buffers_.back()->data());
}

template <class T>
absl::StatusOr<T*> Execution::NewZeroed(int64_t count) {
  WARPFOLD_ASSIGN_OR_RETURN(T* const zeros, New<T>(count));
  WARPFOLD_RETURN_IF_ERROR(stream_.worker().Zero(zeros, count * int64_t{sizeof(T)}));
  return zeros;
}

absl::Status Execution::TakeContext(const Context& context, bool waits) {
  fault_ = context.fault;
  if (fault_ != nullptr)
    WARPFOLD_RETURN_IF_ERROR(checked_.CheckAddress(stream_, fault_, DType::kI64, "the fault"));
  if ((waits || (fault_ == nullptr && checked_.CanFault(use_))) && stream_.Capturing()) {
    return absl::FailedPreconditionError(waits ? "a median, quantile, top-k or histogram waits for "
                                                 "its stream, so it cannot be captured in a graph"
                                               : "this data can have a fault, so its run can be "
                                                 "captured in a graph only with a Context::fault");
  }
  const size_t needed = checked_.scratch_bytes.at(static_cast<size_t>(use_));
  if (context.scratch == nullptr) {
    WARPFOLD_ASSIGN_OR_RETURN(pooled_, stream_.Allocate(static_cast<int64_t>(needed)));
    scratch_.Assign(pooled_->data(), needed);
    return absl::OkStatus();
  }
  if (context.scratch_bytes < needed) {
    return core::Invalid("the run needs %d bytes of scratch, but has %d", needed,
                         context.scratch_bytes);
  }
  scratch_.Assign(context.scratch, needed);
  return checked_.CheckAddress(stream_, context.scratch, DType::kU8, "the scratch");
}

absl::StatusOr<core::Plane> Execution::PlaneOf(Op op, const Output& output) {
  core::Plane plane{output.address, reinterpret_cast<core::Verdict*>(output.validity),
                    output.dtype};
  if (plane.verdicts == nullptr && !walks_cells()) {
    WARPFOLD_ASSIGN_OR_RETURN(plane.verdicts, New<core::Verdict>(checked_.plan.Values(op, 0)));
  }
  return plane;
}

absl::StatusOr<const int64_t*> Execution::TakeOffsets(const core::View& offsets) {
  const int64_t count = checked_.plan.segments().count + 1;
  WARPFOLD_ASSIGN_OR_RETURN(offset_faults_, NewZeroed<core::Faults>());
  core::TakeOffsets take{offsets, checked_.plan.shape()[0], offset_faults_};
  WARPFOLD_RETURN_IF_ERROR(stream_.worker().Map(take, count));
  WARPFOLD_ASSIGN_OR_RETURN(take.to, New<int64_t>(count));
  WARPFOLD_RETURN_IF_ERROR(stream_.worker().Map(take, count));
  return take.to;
}

absl::Status Execution::Prepare(Placed placed, core::ReductionOptions options) {
  if (use_ == Use::kRun && checked_.permuted) placed = InPlace(std::move(placed));
  if (use_ == Use::kRun && checked_.cells) {
    placed = InPlace(std::move(placed));
    options.cells = &*checked_.cells;
    if (placed.initial != nullptr) {
      options.cells = &seeded_.emplace(*checked_.cells);
      seeded_->work.cells.initial = placed.initial;
    }
  }
  options.waits = false;
  options.keep_states = use_ == Use::kWords;
  options.sorted_keys = checked_.sorted_keys;
  if (use_ != Use::kChunks) options.resident = placed.packed;
  WARPFOLD_ASSIGN_OR_RETURN(
      reduction_, core::Reduction::Create(scratch_, budget_, checked_.plan, std::move(options)));
  packer_ = std::make_unique<core::Packer>(scratch_, budget_, checked_.plan, placed.views);
  return packer_->Reserve();
}

absl::Status Execution::Start(const Context& context, const Placed& placed,
                              absl::Span<const Output> outputs) {
  WARPFOLD_RETURN_IF_ERROR(TakeContext(context, checked_.Waits()));
  core::ReductionOptions options;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Op op = checked_.plan.plan().ops[i];
    WARPFOLD_ASSIGN_OR_RETURN(options.destinations[op], PlaneOf(op, outputs[i]));
  }
  if (placed.offsets) {
    WARPFOLD_ASSIGN_OR_RETURN(options.offsets, TakeOffsets(*placed.offsets));
  }
  return Prepare(placed, std::move(options));
}

absl::Status Execution::Add(const Placed& placed) {
  const int64_t origin = std::exchange(position_, position_ + placed.packed.count);
  const core::Chunk chunk =
      use_ == Use::kRun && checked_.permuted ? InPlace(placed).packed : placed.packed;
  return packer_->Add(stream_.worker(), *reduction_, chunk, origin, placed.views, 0);
}

absl::Status Execution::Finish() {
  WARPFOLD_RETURN_IF_ERROR(reduction_->Finish(stream_.worker()));
  return Report(reduction_->faults());
}

absl::Status Execution::FinishToWords(int64_t* words, int64_t count) {
  WARPFOLD_RETURN_IF_ERROR(reduction_->Finish(stream_.worker()));
  WARPFOLD_RETURN_IF_ERROR(ToWords(reduction_->states(), words, count));
  return Report(reduction_->faults(), {.tally = words + count - 1});
}

absl::Status Execution::ToWords(const core::Table& table, int64_t* words, int64_t count) {
  const core::MoveSummableWords move{
      .layout = checked_.plan.plan().layout, .table = table, .to = words};
  WARPFOLD_RETURN_IF_ERROR(stream_.worker().Map(move, count - 1));
  return stream_.worker().Zero(words + count - 1, sizeof(int64_t));
}

absl::StatusOr<core::Table> Execution::NewTable() {
  core::Table table{.groups = checked_.plan.Groups(0),
                    .words_per_entry = checked_.plan.plan().layout.words,
                    .planar = stream_.info().groups.planar};
  WARPFOLD_ASSIGN_OR_RETURN(table.words,
                            NewZeroed<core::Word>(table.groups * table.words_per_entry));
  return table;
}

absl::Status Execution::PiecesToWords(const Context& context, absl::Span<const core::Piece> pieces,
                                      int64_t* words, int64_t count) {
  WARPFOLD_RETURN_IF_ERROR(TakeContext(context, false));
  WARPFOLD_ASSIGN_OR_RETURN(const core::Table table, NewTable());
  const core::Layout& layout = checked_.plan.plan().layout;
  for (size_t first = 0; first < pieces.size(); first += core::PieceWork::kMostPieces) {
    const auto some = pieces.subspan(first, core::PieceWork::kMostPieces);
    WARPFOLD_RETURN_IF_ERROR(
        stream_.worker().ReducePieces({layout, {some.data(), some.size()}, table.words}));
    WARPFOLD_RETURN_IF_ERROR(stream_.worker().Carry(layout, table));
  }
  return ToWords(table, words, count);
}

absl::Status Execution::FinishFromWords(const Context& context, const int64_t* words, int64_t count,
                                        absl::Span<const Output> outputs) {
  WARPFOLD_RETURN_IF_ERROR(TakeContext(context, false));
  const core::Plan& plan = checked_.plan.plan();
  core::TableWork work;
  work.layout = plan.layout;
  work.count = checked_.plan.Groups(0);
  WARPFOLD_ASSIGN_OR_RETURN(work.table, NewTable());
  WARPFOLD_ASSIGN_OR_RETURN(work.output.faults, NewZeroed<core::Faults>());
  for (int& i = work.output.op_count; i < std::ssize(plan.ops); ++i) {
    work.output.ops[i] = plan.ops[i];
    WARPFOLD_ASSIGN_OR_RETURN(work.output.planes[i], PlaneOf(plan.ops[i], outputs[i]));
  }
  const core::MoveSummableWords move{.layout = plan.layout, .table = work.table, .from = words};
  WARPFOLD_RETURN_IF_ERROR(stream_.worker().Map(move, count - 1));
  WARPFOLD_RETURN_IF_ERROR(stream_.worker().Finalize(work));
  return Report(work.output.faults, {.parts = words + count - 1});
}

absl::Status Execution::Report(const core::Faults* found, core::ReportFault report) {
  if (!checked_.CanFault(use_)) return absl::OkStatus();
  core::Worker& worker = stream_.worker();
  report.columns = std::max<int64_t>(checked_.plan.columns(), 1);
  report.to = fault_;
  if (fault_ == nullptr) {
    WARPFOLD_ASSIGN_OR_RETURN(report.to, NewZeroed<Fault>());
  }
  for (const core::Faults* const faults :
       {static_cast<const core::Faults*>(offset_faults_), found}) {
    report.faults = faults;
    if (faults != nullptr) WARPFOLD_RETURN_IF_ERROR(worker.Map(report, 1));
  }
  if (fault_ != nullptr) return absl::OkStatus();
  Fault fault;
  WARPFOLD_RETURN_IF_ERROR(worker.Fetch(&fault, report.to, sizeof fault));
  return core::Explain(fault, checked_.plan);
}

}  // namespace warpfold::compute
