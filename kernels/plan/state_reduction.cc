// Cuts each chunk into steps that the tables and the staging buffer can take, and follows which
// segment is open between them.

#include "kernels/plan/state_reduction.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "kernels/backend/passes/map_function.h"
#include "kernels/backend/transfer.h"
#include "kernels/backend/worker.h"
#include "kernels/plan/faults.h"
#include "kernels/plan/group_store.h"
#include "kernels/types/status_macros.h"

namespace warpfold::core {
namespace {

// Whether one state may take more than kMaxPendingElements, where only segments have states.
bool HasVeryLongSegment(const GroupedPlan& plan) {
  const std::span<const int64_t> offsets = plan.offsets();
  if (offsets.empty()) return plan.segments().length > kMaxPendingElements;
  const auto far = [](int64_t begin, int64_t end) { return end - begin > kMaxPendingElements; };
  return far(offsets.front(), offsets.back()) &&
         std::ranges::adjacent_find(offsets, far) != offsets.end();
}

// The most rows in a step that cannot overflow a state.
int64_t StepRows(const GroupedPlan& plan, const GroupStore& store) {
  if (plan.whole()) return WholeWork::kMaxElements;
  return store.keeps_all() || HasVeryLongSegment(plan) ? kMaxPendingElements : INT64_MAX;
}

class StateReduction final : public Reduction {
 public:
  StateReduction(Heap& heap, MemoryBudget& budget, GroupedPlan plan, ReductionOptions options)
      : plan_(std::move(plan)),
        options_(std::move(options)),
        layout_(plan_.plan().layout),
        arrays_(plan_.arrays()),
        states_(options_.keep_states ? States::kKept : States::kNeeded),
        staging_bytes_(heap.info().groups.staging_bytes),
        store_(heap, budget, plan_, states_, options_),
        step_rows_(StepRows(plan_, store_)) {}

  absl::Status Reserve() { return store_.Reserve(); }

  const GroupedPlan& plan() const override { return plan_; }

  absl::Status Add(Worker& worker, const Chunk& chunk) override {
    if (chunk.count == 0) return absl::OkStatus();
    const absl::Status status = AddSteps(worker, chunk);
    return AwaitFaults(worker, status, faults(), plan_, options_, false);
  }

  absl::Status Finish(Worker& worker) override {
    WARPFOLD_RETURN_IF_ERROR(plan_.Close(position_));
    absl::Status status = FinishGroups(worker);
    status = AwaitFaults(worker, status, faults(), plan_, options_, true);
    if (options_.waits && states_ != States::kKept) store_.DropStates();
    return status;
  }

  absl::Status Read(Worker& worker, Op op, int64_t first, std::span<uint64_t> values,
                    std::span<Verdict> verdicts) override {
    return CopyResults(worker, results(op), first, values, verdicts);
  }

  Plane results(Op op) const override { return store_.results(op); }

  Table states() const override { return store_.all(); }

  const Faults* faults() const override { return store_.faults(); }

  absl::Status ReadStates(Worker& worker, int64_t first, std::span<Word> words) override {
    if (words.empty()) return absl::OkStatus();

    const Table& all = store_.all();
    Table part = all;
    part.groups = std::ssize(words) / layout_.words;
    part.replicas = 1;
    std::vector<Word> copy(part.groups * part.words_per_entry);
    part.words = copy.data();
    const int planes = all.planar ? all.words_per_entry : 1;
    absl::Status status;
    for (int i = 0; i < planes; ++i) {
      status.Update(worker.Copy(&part[0][i], &all[first][i], GroupStore::Bytes(part) / planes));
    }
    WARPFOLD_RETURN_IF_ERROR(worker.Then(status));
    for (int64_t group = 0; group < part.groups; ++group) {
      for (int i = 0; i < layout_.words; ++i) words[group * layout_.words + i] = part[group][i];
    }
    return absl::OkStatus();
  }

 private:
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

  absl::Status AddSteps(Worker& worker, const Chunk& chunk) {
    WARPFOLD_RETURN_IF_ERROR(store_.Hold(worker, plan_.Groups(position_ + chunk.count)));
    const int64_t origin = position_;
    const int64_t limit = StepLimit(chunk);
    for (int64_t done = 0; done < chunk.count;) {
      if (done > 0 && !arrays_.OnDevice(chunk)) WARPFOLD_RETURN_IF_ERROR(worker.Wait());
      WARPFOLD_ASSIGN_OR_RETURN(const Chunk staged,
                                arrays_.Stage(arrays_.Slice(chunk, origin, done, limit), position_,
                                              std::bind_front(&Worker::Stage, &worker)));
      const DeviceChunk part = arrays_.ToDeviceChunk(staged, position_);
      const int64_t rows =
          CeilDiv(position_ + part.count, plan_.columns()) - position_ / plan_.columns();
      WARPFOLD_RETURN_IF_ERROR(MakeRoom(worker, rows));
      if (plan_.whole()) {
        WARPFOLD_RETURN_IF_ERROR(ReduceWhole(worker, part));
      } else if (plan_.keys() != nullptr) {
        WARPFOLD_RETURN_IF_ERROR(Scatter(worker, part, staged.keys.address(), rows));
      } else {
        WARPFOLD_RETURN_IF_ERROR(ReduceSegments(worker, part));
      }
      done += part.count;
      position_ += part.count;
    }
    return absl::OkStatus();
  }

  // Settles the carries of the states that outlast a step, before they can overflow.
  absl::Status MakeRoom(Worker& worker, int64_t rows) {
    // However long a whole array's step is, it adds little to each limb.
    if (plan_.whole()) rows = kMaxPendingElements / WholeWork::kMaxPendingChunks;
    const int64_t before = std::exchange(pending_rows_, pending_rows_ + rows);
    if (before == 0 || pending_rows_ <= kMaxPendingElements) return absl::OkStatus();
    pending_rows_ = rows;
    if (store_.keeps_all()) return worker.Carry(layout_, store_.all());
    return open_ ? worker.Carry(layout_, store_.straddling(open_table_)) : absl::OkStatus();
  }

  absl::Status ReduceWhole(Worker& worker, const DeviceChunk& part) {
    Word* const state = store_.all().words;
    WARPFOLD_RETURN_IF_ERROR(worker.ReduceWhole({layout_, part, state}));
    if (!layout_.reducers.Has(Reducer::kFirstNan)) return absl::OkStatus();
    return worker.Map(
        NoteFirstNan{store_.output().faults, state + layout_.slot(Reducer::kFirstNan).offset}, 1);
  }

  absl::Status Scatter(Worker& worker, const DeviceChunk& part, const std::byte* keys,
                       int64_t rows) {
    const ScatterWork work{.layout = layout_,
                           .chunk = part,
                           .faults = store_.output().faults,
                           .table = store_.all(),
                           .keys = keys,
                           .key_type = plan_.keys()->dtype,
                           .key_limit = plan_.keys()->groups,
                           .columns = plan_.columns(),
                           .start = Cursor::At(part.origin, plan_.columns())};
    WARPFOLD_RETURN_IF_ERROR(worker.Scatter(work));
    return worker.Map(NoteKeyValue{work.faults, keys, work.key_type, work.start.row, rows}, 1);
  }

  Step NextStep(const DeviceChunk& part) const {
    const Segments segments = plan_.segments();
    Step step{.segments = segments,
              .start = Cursor::At(part.origin, segments.columns),
              .stop = Cursor::At(part.origin + part.count, segments.columns),
              .first = next_segment_,
              .entering = open_ ? next_segment_ : -1,
              .columns = segments.columns,
              .window = store_.window()};
    step.segments.offsets = store_.offsets();
    if (plan_.offsets_on_device()) {  // Any segment may meet the step.
      step.first = 0;
      step.last = segments.count;
      step.windows = CeilDiv(step.RowsTouched() - step.start.row, step.window);
      return step;
    }
    step.last = segments.FirstEndingAfter(step.stop.row, step.first, segments.count);
    if (step.last < segments.count && segments.Begin(step.last) < step.RowsTouched()) {
      step.leaving = step.last++;
    }
    // Interior segments need every column, since even an empty one has results.
    if (part.count < segments.columns && step.FirstInterior() >= step.LastInterior()) {
      step.first_column = step.start.column;
      step.columns = part.count;
    }
    if (segments.offsets != nullptr || segments.length > step.window) {
      step.windows = CeilDiv(step.RowsTouched() - step.start.row, step.window);
    }
    return step;
  }

  absl::Status ReduceSegments(Worker& worker, const DeviceChunk& part) {
    const Step step = NextStep(part);
    open_ = step.leaving >= 0;
    next_segment_ = step.LastInterior();
    StripWork work{.layout = layout_, .chunk = part, .output = store_.output(), .step = step};
    if (store_.keeps_all()) {
      work.all = store_.all();
      return worker.ReduceStrips(work);
    }

    work.entering = store_.straddling(open_table_);
    if (open_ && step.leaving != step.entering) {
      if (step.entering >= 0) open_table_ = 1 - open_table_;
      work.leaving = store_.straddling(open_table_);
      WARPFOLD_RETURN_IF_ERROR(worker.Zero(work.leaving.words, GroupStore::Bytes(work.leaving)));
    }
    const int64_t interior = std::max<int64_t>(step.LastInterior() - step.FirstInterior(), 0);
    const int64_t slots = interior > 0 && store_.offsets() != nullptr ? step.windows : interior;
    work.interior = store_.Interior(std::min(slots, store_.interior_slots()));
    WARPFOLD_RETURN_IF_ERROR(worker.Zero(work.interior.words, GroupStore::Bytes(work.interior)));

    WARPFOLD_RETURN_IF_ERROR(worker.ReduceStrips(work));
    if (step.entering >= 0 && step.entering != step.leaving) {
      WARPFOLD_RETURN_IF_ERROR(
          worker.Finalize({layout_, work.output, work.entering, work.entering.groups,
                           step.entering * plan_.columns()}));
    }
    return worker.Finalize({.layout = layout_,
                            .output = work.output,
                            .table = work.interior,
                            .count = work.interior.groups,
                            .interior = true,
                            .step = step});
  }

  absl::Status FinishGroups(Worker& worker) {
    const int64_t groups = plan_.Groups(position_);
    WARPFOLD_RETURN_IF_ERROR(store_.Hold(worker, groups));

    if (store_.keeps_all()) {
      WARPFOLD_RETURN_IF_ERROR(worker.Finalize({layout_, store_.output(), store_.all(), groups}));
      return states_ == States::kKept ? worker.Carry(layout_, store_.all()) : absl::OkStatus();
    }
    // A step with no elements ends the open segment and the empty ones.
    const bool left = groups > 0 && next_segment_ < plan_.segments().count;
    return left ? ReduceSegments(worker, {.origin = position_}) : absl::OkStatus();
  }

  GroupedPlan plan_;
  const ReductionOptions options_;
  const Layout& layout_;
  const Arrays arrays_;
  const States states_;
  const int64_t staging_bytes_;
  GroupStore store_;
  const int64_t step_rows_;

  int64_t position_ = 0;
  int64_t pending_rows_ = 0;
  int64_t next_segment_ = 0;  // The first that has not ended.
  bool open_ = false;         // Whether it has begun.
  int open_table_ = 0;        // If so, which straddling table holds it.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Reduction>> NewStateReduction(Heap& heap, MemoryBudget& budget,
                                                             GroupedPlan plan,
                                                             ReductionOptions options) {
  auto reduction =
      std::make_unique<StateReduction>(heap, budget, std::move(plan), std::move(options));
  WARPFOLD_RETURN_IF_ERROR(reduction->Reserve());
  return reduction;
}

}  // namespace warpfold::core
