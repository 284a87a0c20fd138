// Cuts each chunk into steps that the tables and the staging buffer can take, and follows which
// segment is open between them.

#include "kernels/core/stepper.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/core/element.h"
#include "kernels/core/errors.h"
#include "kernels/core/group_kernels.h"
#include "kernels/core/group_store.h"
#include "kernels/core/sorted_keys.h"
#include "kernels/core/status_macros.h"
#include "kernels/core/transfer.h"

namespace warpfold::core {
namespace {

States StatesFor(const GroupedPlan& plan, const ReductionOptions& options) {
  if (options.keep_states) return States::kKept;
  const SortedKeys* const sorted = options.sorted_keys.get();
  const bool gathers = sorted != nullptr && plan.keys() != nullptr &&
                       plan.arrays().OnDevice(options.resident) && plan.elements() > 0 &&
                       sorted->groups() == plan.keys()->groups &&
                       sorted->rows() == plan.elements() / plan.columns();
  return gathers ? States::kNone : States::kNeeded;
}

// Whether one state may take more than kMaxPendingElements, where only segments have states.
bool HasVeryLongSegment(const GroupedPlan& plan) {
  const std::span<const int64_t> offsets = plan.offsets();
  if (offsets.empty()) return plan.segments().length > kMaxPendingElements;
  const auto far = [](int64_t begin, int64_t end) { return end - begin > kMaxPendingElements; };
  return far(offsets.front(), offsets.back()) &&
         std::ranges::adjacent_find(offsets, far) != offsets.end();
}

class Stepper final : public GroupedReduction {
 public:
  Stepper(Backend& backend, MemoryBudget& budget, GroupedPlan plan, ReductionOptions options)
      : plan_(std::move(plan)),
        options_(std::move(options)),
        layout_(plan_.plan().layout),
        arrays_(plan_.arrays()),
        states_(StatesFor(plan_, options_)),
        staging_bytes_(backend.info().groups.staging_bytes),
        store_(backend, budget, plan_, states_),
        step_rows_(store_.keeps_all() || HasVeryLongSegment(plan_) ? kMaxPendingElements
                                                                   : INT64_MAX) {}

  absl::Status Reserve() { return store_.Reserve(); }

  const GroupedPlan& plan() const override { return plan_; }

  absl::Status Add(Lane& lane, const Chunk& chunk) override {
    if (chunk.count == 0 || states_ == States::kNone) return absl::OkStatus();
    const int64_t origin = position_;
    WARPFOLD_RETURN_IF_ERROR(lane.groups().Then(AddSteps(lane.groups(), chunk)));
    // Whichever comes first in the input, so that the chunking cannot change the message.
    const bool bad_key =
        faults_.key.found() && (!faults_.nan.found() ||
                                faults_.key.position() <= faults_.nan.position() / plan_.columns());
    return bad_key ? NameBadKey(lane, chunk.keys, origin) : CheckNan();
  }

  absl::Status Finish(Lane& lane) override {
    WARPFOLD_RETURN_IF_ERROR(plan_.Close(position_));
    WARPFOLD_RETURN_IF_ERROR(lane.groups().Then(FinishGroups(lane.groups())));
    if (states_ != States::kKept) store_.DropStates();
    WARPFOLD_RETURN_IF_ERROR(CheckNan());
    if (!faults_.overflow.found()) return absl::OkStatus();
    return OverflowError(layout_, absl::StrCat("the sum of group ", faults_.overflow.position()));
  }

  absl::Status Read(Lane& lane, Op op, int64_t first, std::span<uint64_t> values,
                    std::span<Verdict> verdicts) override {
    const Output& output = store_.output();
    const auto plane = std::find(output.ops, output.ops + output.op_count, op) - output.ops;
    return lane.groups().CopyResults(output[static_cast<int>(plane)], first, values, verdicts);
  }

  absl::Status ReadStates(Lane& lane, int64_t first, std::span<Word> words) override {
    if (words.empty()) return absl::OkStatus();
    GroupKernels& kernels = lane.groups();
    const Table& all = store_.all();
    Table part = all;
    part.groups = std::ssize(words) / layout_.words;
    part.replicas = 1;
    std::vector<Word> copy(part.groups * part.words_per_entry);
    part.words = copy.data();
    const int planes = all.planar ? all.words_per_entry : 1;
    absl::Status status;
    for (int i = 0; i < planes; ++i) {
      status.Update(kernels.Copy(&part[0][i], &all[first][i], GroupStore::Bytes(part) / planes));
    }
    WARPFOLD_RETURN_IF_ERROR(kernels.Then(status));
    for (int64_t group = 0; group < part.groups; ++group) {
      for (int i = 0; i < layout_.words; ++i) words[group * layout_.words + i] = part[group][i];
    }
    return absl::OkStatus();
  }

 private:
  absl::Status CheckNan() const {
    if (!faults_.nan.found()) return absl::OkStatus();
    return NanError(options_.element_in_whole(faults_.nan.position()));
  }

  absl::Status FetchFaults(GroupKernels& kernels) {
    const bool possible =
        plan_.keys() != nullptr || layout_.reducers.Has(Reducer::kFirstNan) || !IsFloat(layout_.a);
    if (!possible) return absl::OkStatus();
    return kernels.Copy(&faults_, store_.output().faults, sizeof(Faults));
  }

  // The most elements in one step.
  int64_t StepLimit(const Chunk& chunk) const {
    int64_t rows = step_rows_;
    if (store_.interior_slots() > 0) {
      const Segments segments = plan_.segments();
      const int64_t slot_rows = segments.offsets != nullptr ? store_.window() : segments.length;
      rows = std::min(rows, SaturatingProduct(store_.interior_slots(), slot_rows));
    }
    const int64_t elements = SaturatingProduct(rows, plan_.columns());
    if (arrays_.OnDevice(chunk)) return elements;
    return std::min(elements, staging_bytes_ / arrays_.OutsideBytes(chunk));
  }

  absl::Status AddSteps(GroupKernels& kernels, const Chunk& chunk) {
    WARPFOLD_RETURN_IF_ERROR(store_.Hold(kernels, plan_.Groups(position_ + chunk.count)));
    const int64_t origin = position_;
    const int64_t limit = StepLimit(chunk);
    for (int64_t done = 0; done < chunk.count;) {
      if (done > 0 && !arrays_.OnDevice(chunk)) WARPFOLD_RETURN_IF_ERROR(kernels.Wait());
      WARPFOLD_ASSIGN_OR_RETURN(const Chunk staged,
                                arrays_.Stage(arrays_.Slice(chunk, origin, done, limit), position_,
                                              std::bind_front(&GroupKernels::Stage, &kernels)));
      const Run run = arrays_.ToRun(staged, position_);
      const int64_t rows =
          CeilDiv(position_ + run.count, plan_.columns()) - position_ / plan_.columns();
      WARPFOLD_RETURN_IF_ERROR(MakeRoom(kernels, rows));
      WARPFOLD_RETURN_IF_ERROR(plan_.keys() != nullptr
                                   ? Scatter(kernels, run, staged.keys.address())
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

  // All the input is one step, whose segments are the sorted rows.
  absl::Status Gather(GroupKernels& kernels) {
    const SortedKeys& sorted = *options_.sorted_keys;
    Chunk all = options_.resident;
    all.count = plan_.elements();
    const Step step{.segments = {.columns = plan_.columns(),
                                 .rows = sorted.rows(),
                                 .count = sorted.groups(),
                                 .offsets = sorted.offsets(),
                                 .absolute_positions = true},
                    .stop = {.row = sorted.rows()},
                    .last = sorted.groups(),
                    .columns = plan_.columns(),
                    .window = store_.window()};
    return kernels.Reduce({layout_, arrays_.ToRun(all, 0), store_.output(), step, sorted.order()});
  }

  absl::Status FinishGroups(GroupKernels& kernels) {
    const int64_t groups = plan_.Groups(position_);
    WARPFOLD_RETURN_IF_ERROR(store_.Hold(kernels, groups));
    if (states_ == States::kNone) {
      WARPFOLD_RETURN_IF_ERROR(Gather(kernels));
    } else if (store_.keeps_all()) {
      WARPFOLD_RETURN_IF_ERROR(kernels.Finalize({layout_, store_.output(), store_.all(), groups}));
      if (states_ == States::kKept) WARPFOLD_RETURN_IF_ERROR(kernels.Carry(layout_, store_.all()));
    } else if (groups > 0 && next_segment_ < plan_.segments().count) {
      // A step with no elements ends the open segment and the empty ones.
      WARPFOLD_RETURN_IF_ERROR(ReduceSegments(kernels, {.origin = position_}));
    } else {
      return absl::OkStatus();
    }
    return FetchFaults(kernels);
  }

  // `keys` starts with the key of the element at `origin`.
  absl::Status NameBadKey(Lane& lane, Data keys, int64_t origin) const {
    const ByKeys& by = *plan_.keys();
    const int64_t bytes = Info(by.dtype).bytes;
    const int64_t row = faults_.key.position();
    std::byte stored[sizeof(int64_t)];
    WARPFOLD_RETURN_IF_ERROR(CopyToHost(lane, std::span(stored).first(bytes),
                                        keys + (row - origin / plan_.columns()) * bytes));
    return KeyError(by, options_.key_in_whole(row), LoadInteger(by.dtype, stored, 0));
  }

  GroupedPlan plan_;
  const ReductionOptions options_;
  const Layout& layout_;
  const Arrays arrays_;
  const States states_;
  const int64_t staging_bytes_;
  GroupStore store_;
  const int64_t step_rows_;  // The most that cannot overflow a state.
  Faults faults_;

  int64_t position_ = 0;
  int64_t pending_rows_ = 0;
  int64_t next_segment_ = 0;  // The first that has not ended.
  bool open_ = false;         // Whether it has begun.
  int open_table_ = 0;        // If so, which straddling table holds it.
};

}  // namespace

absl::StatusOr<std::unique_ptr<GroupedReduction>> NewStepper(Backend& backend, MemoryBudget& budget,
                                                             GroupedPlan plan,
                                                             ReductionOptions options) {
  auto stepper = std::make_unique<Stepper>(backend, budget, std::move(plan), std::move(options));
  WARPFOLD_RETURN_IF_ERROR(stepper->Reserve());
  return stepper;
}

}  // namespace warpfold::core
