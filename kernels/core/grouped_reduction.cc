// Cuts each chunk into steps that the tables and the staging buffer can take, and follows which
// segment is open between them.

#include "kernels/core/grouped_reduction.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/core/element.h"
#include "kernels/core/errors.h"
#include "kernels/core/group_kernels.h"
#include "kernels/core/group_store.h"
#include "kernels/core/status_macros.h"

namespace warpfold::core {
namespace {

// Waits even after a failure, since the device may still be using the request's memory.
absl::Status ThenWait(absl::Status status, GroupKernels& kernels) {
  status.Update(kernels.Wait());
  return status;
}

class Stepper final : public GroupedReduction {
 public:
  Stepper(Backend& backend, MemoryBudget& budget, GroupedPlan plan)
      : plan_(std::move(plan)),
        layout_(plan_.plan().layout),
        staging_bytes_(backend.info().groups.staging_bytes),
        store_(backend, budget, plan_) {}

  absl::Status Reserve() { return store_.Reserve(); }

  const GroupedPlan& plan() const override { return plan_; }

  absl::Status Add(Lane& lane, const GroupedChunk& chunk) override {
    if (chunk.count == 0) return absl::OkStatus();
    GroupKernels& kernels = lane.groups();
    const int64_t first_row = position_ / plan_.columns();
    WARPFOLD_RETURN_IF_ERROR(ThenWait(AddSteps(kernels, chunk), kernels));
    // Whichever comes first in the input, so that the chunking cannot change the message.
    const bool bad_key =
        faults_.key.found() && (!faults_.nan.found() ||
                                faults_.key.position() <= faults_.nan.position() / plan_.columns());
    if (bad_key)
      return NameBadKey(kernels, chunk.keys + KeyBytes(faults_.key.position() - first_row));
    return faults_.nan.found() ? NanError(faults_.nan.position()) : absl::OkStatus();
  }

  absl::Status Finish(Lane& lane) override {
    WARPFOLD_RETURN_IF_ERROR(plan_.Close(position_));
    WARPFOLD_RETURN_IF_ERROR(ThenWait(FinishGroups(lane.groups()), lane.groups()));
    store_.DropStates();
    if (!faults_.overflow.found()) return absl::OkStatus();
    return OverflowError(layout_, absl::StrCat("the sum of group ", faults_.overflow.position()));
  }

  absl::Status Read(Lane& lane, Op op, int64_t first, std::span<uint64_t> values,
                    std::span<Verdict> verdicts) override {
    if (values.empty()) return absl::OkStatus();
    const Output& output = store_.output();
    const int64_t plane = std::find(output.ops, output.ops + output.op_count, op) - output.ops;
    const int64_t start = plane * output.capacity + first;
    GroupKernels& kernels = lane.groups();
    absl::Status status = kernels.Copy(values.data(), output.values + start,
                                       static_cast<int64_t>(values.size_bytes()));
    status.Update(kernels.Copy(verdicts.data(), output.verdicts + start, std::ssize(values)));
    return ThenWait(status, kernels);
  }

 private:
  int64_t KeyBytes(int64_t rows) const {
    return plan_.keys() != nullptr ? rows * Info(plan_.keys()->dtype).bytes : 0;
  }

  absl::Status FetchFaults(GroupKernels& kernels) {
    return kernels.Copy(&faults_, store_.output().faults, sizeof(Faults));
  }

  // The most elements in one step.
  int64_t StepLimit(Memory memory) const {
    int64_t rows = kMaxPendingElements;
    if (store_.interior_slots() > 0) {
      const Segments segments = plan_.segments();
      const int64_t slot_rows = segments.offsets != nullptr ? store_.window() : segments.length;
      rows = std::min(rows, SaturatingProduct(store_.interior_slots(), slot_rows));
    }
    const int64_t elements = SaturatingProduct(rows, plan_.columns());
    if (memory == Memory::kDevice) return elements;
    return std::min(elements, staging_bytes_ / (BytesPerItem(layout_) + KeyBytes(1)));
  }

  absl::Status AddSteps(GroupKernels& kernels, const GroupedChunk& chunk) {
    WARPFOLD_RETURN_IF_ERROR(store_.Hold(kernels, plan_.Groups(position_ + chunk.count)));
    const Run whole{chunk.a, chunk.b, chunk.count, position_};
    const int64_t first_row = position_ / plan_.columns();
    const int64_t limit = StepLimit(chunk.memory);
    for (int64_t done = 0; done < chunk.count;) {
      Run run = Slice(layout_, whole, done, limit);
      const int64_t row = position_ / plan_.columns();
      const int64_t rows = CeilDiv(position_ + run.count, plan_.columns()) - row;
      const std::byte* keys = chunk.keys + KeyBytes(row - first_row);
      if (chunk.memory == Memory::kHost) {
        if (done > 0) WARPFOLD_RETURN_IF_ERROR(kernels.Wait());
        WARPFOLD_ASSIGN_OR_RETURN(run.a, kernels.Stage(run.a, run.count * Info(layout_.a).bytes));
        if (layout_.paired) {
          WARPFOLD_ASSIGN_OR_RETURN(run.b, kernels.Stage(run.b, run.count * Info(layout_.b).bytes));
        }
        WARPFOLD_ASSIGN_OR_RETURN(keys, kernels.Stage(keys, KeyBytes(rows)));
      }
      WARPFOLD_RETURN_IF_ERROR(MakeRoom(kernels, rows));
      WARPFOLD_RETURN_IF_ERROR(plan_.keys() != nullptr ? Scatter(kernels, run, keys)
                                                       : ReduceSegments(kernels, run));
      done += run.count;
      position_ += run.count;
    }
    return FetchFaults(kernels);
  }

  // Settles the carries of the states that outlast a step, before they can overflow.
  absl::Status MakeRoom(GroupKernels& kernels, int64_t rows) {
    const int64_t before = std::exchange(pending_rows_, pending_rows_ + rows);
    if (before == 0 || pending_rows_ <= kMaxPendingElements) return absl::OkStatus();
    pending_rows_ = rows;
    if (store_.keeps_all()) return kernels.Carry(layout_, store_.all());
    return open_ ? kernels.Carry(layout_, store_.straddling(open_table_)) : absl::OkStatus();
  }

  absl::Status Scatter(GroupKernels& kernels, const Run& run, const std::byte* keys) {
    return kernels.Scatter({.layout = layout_,
                            .run = run,
                            .faults = store_.output().faults,
                            .table = store_.all(),
                            .keys = keys,
                            .key_type = plan_.keys()->dtype,
                            .key_limit = plan_.keys()->groups,
                            .columns = plan_.columns(),
                            .start = Cursor::At(run.origin, plan_.columns())});
  }

  Step NextStep(const Run& run) const {
    const Segments segments = plan_.segments();
    Step step{.segments = segments,
              .start = Cursor::At(run.origin, segments.columns),
              .stop = Cursor::At(run.origin + run.count, segments.columns),
              .first = next_segment_,
              .entering = open_ ? next_segment_ : -1,
              .columns = segments.columns,
              .window = store_.window()};
    step.last = segments.FirstEndingAfter(step.stop.row, step.first, segments.count);
    if (step.last < segments.count && segments.Begin(step.last) < step.RowsTouched()) {
      step.leaving = step.last++;
    }
    // Interior segments need every column, since even an empty one has results.
    if (run.count < segments.columns && step.FirstInterior() >= step.LastInterior()) {
      step.first_column = step.start.column;
      step.columns = run.count;
    }
    if (segments.offsets != nullptr || segments.length > step.window) {
      step.windows = CeilDiv(step.RowsTouched() - step.start.row, step.window);
    }
    step.segments.offsets = store_.offsets();
    return step;
  }

  absl::Status ReduceSegments(GroupKernels& kernels, const Run& run) {
    const Step step = NextStep(run);
    open_ = step.leaving >= 0;
    next_segment_ = step.LastInterior();
    StripWork work{.layout = layout_, .run = run, .output = store_.output(), .step = step};
    if (store_.keeps_all()) {
      work.all = store_.all();
      return kernels.Reduce(work);
    }

    work.entering = store_.straddling(open_table_);
    if (open_ && step.leaving != step.entering) {
      if (step.entering >= 0) open_table_ = 1 - open_table_;
      work.leaving = store_.straddling(open_table_);
      WARPFOLD_RETURN_IF_ERROR(kernels.Zero(work.leaving.words, GroupStore::Bytes(work.leaving)));
    }
    const int64_t interior = std::max<int64_t>(step.LastInterior() - step.FirstInterior(), 0);
    const int64_t slots = interior > 0 && store_.offsets() != nullptr ? step.windows : interior;
    work.interior = store_.Interior(std::min(slots, store_.interior_slots()));
    WARPFOLD_RETURN_IF_ERROR(kernels.Zero(work.interior.words, GroupStore::Bytes(work.interior)));

    WARPFOLD_RETURN_IF_ERROR(kernels.Reduce(work));
    if (step.entering >= 0 && step.entering != step.leaving) {
      WARPFOLD_RETURN_IF_ERROR(
          kernels.Finalize({layout_, work.output, work.entering, work.entering.groups,
                            step.entering * plan_.columns()}));
    }
    return kernels.Finalize({.layout = layout_,
                             .output = work.output,
                             .table = work.interior,
                             .count = work.interior.groups,
                             .interior = true,
                             .step = step});
  }

  absl::Status FinishGroups(GroupKernels& kernels) {
    const int64_t groups = plan_.Groups(position_);
    WARPFOLD_RETURN_IF_ERROR(store_.Hold(kernels, groups));
    if (store_.keeps_all()) {
      WARPFOLD_RETURN_IF_ERROR(kernels.Finalize({layout_, store_.output(), store_.all(), groups}));
    } else if (groups > 0 && next_segment_ < plan_.segments().count) {
      // A step with no elements ends the open segment and the empty ones.
      WARPFOLD_RETURN_IF_ERROR(ReduceSegments(kernels, {.origin = position_}));
    }
    return FetchFaults(kernels);
  }

  absl::Status NameBadKey(GroupKernels& kernels, const std::byte* key) const {
    const ByKeys& by = *plan_.keys();
    std::byte stored[sizeof(int64_t)];
    WARPFOLD_RETURN_IF_ERROR(ThenWait(kernels.Copy(stored, key, KeyBytes(1)), kernels));
    return KeyError(by, faults_.key.position(), LoadInteger(by.dtype, stored, 0));
  }

  GroupedPlan plan_;
  const Layout& layout_;
  const int64_t staging_bytes_;
  GroupStore store_;
  Faults faults_;

  int64_t position_ = 0;
  int64_t pending_rows_ = 0;
  int64_t next_segment_ = 0;  // The first that has not ended.
  bool open_ = false;         // Whether it has begun.
  int open_table_ = 0;        // If so, which straddling table holds it.
};

}  // namespace

absl::StatusOr<std::unique_ptr<GroupedReduction>> GroupedReduction::Create(Backend& backend,
                                                                           MemoryBudget& budget,
                                                                           GroupedPlan plan) {
  auto stepper = std::make_unique<Stepper>(backend, budget, std::move(plan));
  WARPFOLD_RETURN_IF_ERROR(stepper->Reserve());
  return stepper;
}

}  // namespace warpfold::core
