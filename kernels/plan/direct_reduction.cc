// Holds the arrays that are not resident, sorts any keys, and then reads each group's elements
// together: as cells where the back end takes them, and otherwise as strips.

#include "kernels/plan/direct_reduction.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "kernels/backend/passes/map_function.h"
#include "kernels/backend/transfer.h"
#include "kernels/plan/cell_layout.h"
#include "kernels/plan/faults.h"
#include "kernels/plan/group_store.h"
#include "kernels/plan/held_input.h"
#include "kernels/plan/sorted_keys.h"
#include "kernels/plan/state_reduction.h"
#include "kernels/types/status_macros.h"

namespace warpfold::core {
namespace {

// A table up to this size is never worth avoiding for its memory, nor for its speed if the input
// has no more than kFewElements.
constexpr int64_t kSmallTable = 1 << 20;
constexpr int64_t kFewElements = 1 << 14;
// Beyond this many bytes of table for each element, clearing and finalizing it costs more than a
// sort.
constexpr int64_t kTableBytesPerElement = 24;
// Input of open length is held until it takes this share of the table that it would need.
constexpr int64_t kOpenShare = 8;

// What finalizing a group costs, in elements.
constexpr int64_t kFinalizeCost = 64;

// With a state for every group.
int64_t TableBytes(const GroupedPlan& plan) {
  const Layout& layout = plan.plan().layout;
  return SaturatingProduct(plan.Groups(0),
                           (layout.words + layout.arbiter_words) * int64_t{sizeof(Word)});
}

// What holding the first elements takes.
int64_t HeldBytes(const GroupedPlan& plan, const Chunk& resident, int64_t elements) {
  const Arrays arrays = plan.arrays();
  int64_t bytes = 0;
  for (int i = 0; i < Arrays::kCount; ++i) {
    if (!(resident.*arrays[i].data).on_device())
      bytes = SaturatingSum(bytes, arrays[i].Size(0, elements));
  }
  return bytes;
}

int64_t RowsOf(const GroupedPlan& plan) { return plan.elements() / plan.columns(); }

// The keys that were sorted beforehand, if they serve.
const SortedKeys* Presorted(const GroupedPlan& plan, const ReductionOptions& options) {
  const SortedKeys* const sorted = options.sorted_keys.get();
  const bool serves = sorted != nullptr && plan.keys() != nullptr &&
                      plan.arrays().OnDevice(options.resident) &&
                      sorted->groups() == plan.keys()->groups && sorted->rows() == RowsOf(plan);
  return serves ? sorted : nullptr;
}

class DirectReduction final : public Reduction {
 public:
  DirectReduction(Heap& heap, MemoryBudget& budget, GroupedPlan plan, ReductionOptions options)
      : heap_(heap),
        plan_(std::move(plan)),
        options_(std::move(options)),
        share_(&budget),
        store_(std::make_unique<GroupStore>(heap, share_, plan_, States::kNone, options_)),
        held_(heap, share_, plan_.arrays(), options_.resident),
        lease_(share_) {}

  absl::Status Reserve() {
    WARPFOLD_RETURN_IF_ERROR(store_->Reserve());
    WARPFOLD_RETURN_IF_ERROR(held_.Reserve(plan_.elements()));
    return ReserveScratch();
  }

  const GroupedPlan& plan() const override { return states_ != nullptr ? states_->plan() : plan_; }

  absl::Status Add(Worker& worker, const Chunk& chunk) override {
    if (states_ == nullptr && plan_.open() && Outgrows(position_ + chunk.count)) {
      WARPFOLD_RETURN_IF_ERROR(MoveToStates(worker));
    }
    if (states_ != nullptr) return states_->Add(worker, chunk);
    position_ += chunk.count;
    return held_.Append(worker, chunk, options_.waits);
  }

  absl::Status Finish(Worker& worker) override {
    if (states_ != nullptr) return states_->Finish(worker);
    if (plan_.open()) {
      WARPFOLD_RETURN_IF_ERROR(plan_.Close(position_));
      WARPFOLD_RETURN_IF_ERROR(ReserveScratch());
    }
    absl::Status status = Reduce(worker);
    status = AwaitFaults(worker, status, faults(), plan_, options_, true);
    scratch_.reset();
    held_.Release();
    if (options_.waits) store_->DropStates();
    status.Update(lease_.Resize(0));
    return status;
  }

  absl::Status Read(Worker& worker, Op op, int64_t first, std::span<uint64_t> values,
                    std::span<Verdict> verdicts) override {
    return CopyResults(worker, results(op), first, values, verdicts);
  }

  Plane results(Op op) const override {
    return states_ != nullptr ? states_->results(op) : store_->results(op);
  }
  const Faults* faults() const override {
    return states_ != nullptr ? states_->faults() : store_->faults();
  }

  // A reduction that must keep its states is never direct.
  absl::Status ReadStates(Worker& /*worker*/, int64_t /*first*/,
                          std::span<Word> /*words*/) override {
    return absl::InternalError("the reduction has kept no states");
  }
  Table states() const override { return {}; }

 private:
  bool Sorts() const { return plan_.keys() != nullptr && Presorted(plan_, options_) == nullptr; }

  // The scratch starts with the sorted keys. The sort and then the pass use the rest.
  int64_t SortedBytes() const {
    constexpr int64_t kAlignment = 256;
    return Sorts() ? CeilDiv(SortedKeys::Bytes(RowsOf(plan_), plan_.keys()->groups), kAlignment) *
                         kAlignment
                   : 0;
  }

  // For strips: the states of the segments that are longer than a window.
  Table LongSegments() const {
    const int64_t rows = RowsOf(plan_);
    const SortedKeys* const sorted = Presorted(plan_, options_);
    const int64_t longest = sorted != nullptr ? sorted->longest() : rows;
    return store_->NewTable(
        longest > store_->window() ? CeilDiv(rows, store_->window()) * plan_.columns() : 0);
  }

  absl::Status ReserveScratch() {
    cells_ =
        options_.cells != nullptr ? *options_.cells : CellJob::For(heap_.info().groups, plan_, {});
    const int64_t strips = GroupStore::Bytes(LongSegments());
    if (options_.frugal && cells_ && cells_->scratch_bytes > strips) cells_.reset();
    const int64_t pass = cells_ ? cells_->scratch_bytes : strips;
    const int64_t sort = Sorts() ? KeySort::ScratchBytes(RowsOf(plan_)) : 0;
    return lease_.Resize(SaturatingSum(SortedBytes(), std::max(sort, pass)));
  }

  // What is held may have room for twice as much, and must still fit beside the table when it
  // moves.
  bool Outgrows(int64_t elements) const {
    const int64_t table = TableBytes(plan_);
    const int64_t room =
        share_.limit() -
        SaturatingSum(table, Plane::Bytes(plan_.Groups(0) * std::ssize(plan_.plan().ops)));
    const int64_t most = std::min(table / kOpenShare, (room - GroupStore::SpareBytes(share_)) / 2);
    return elements / plan_.columns() > KeySort::kMostRows ||
           (room >= 0 && HeldBytes(plan_, options_.resident, elements) > most);
  }

  absl::Status MoveToStates(Worker& worker) {
    store_.reset();
    WARPFOLD_RETURN_IF_ERROR(lease_.Resize(0));
    WARPFOLD_ASSIGN_OR_RETURN(states_, NewStateReduction(heap_, share_, plan_, options_));
    absl::Status status = states_->Add(worker, held_.chunk());
    held_.Release();
    return status;
  }

  absl::Status Proceed(Worker& worker) const {
    if (!options_.cancelled) return absl::OkStatus();
    WARPFOLD_RETURN_IF_ERROR(worker.Wait());
    return options_.cancelled() ? absl::CancelledError("the call was cancelled") : absl::OkStatus();
  }

  absl::Status Reduce(Worker& worker) {
    WARPFOLD_RETURN_IF_ERROR(store_->Hold(worker, plan_.Groups(position_)));
    WARPFOLD_ASSIGN_OR_RETURN(scratch_, heap_.Allocate(lease_.bytes()));
    std::byte* const spare = scratch_->data() + SortedBytes();
    const Chunk held = held_.chunk();
    const DeviceChunk input = plan_.arrays().ToDeviceChunk(held, 0);
    const int64_t* offsets = store_->offsets();
    const uint32_t* order = nullptr;
    if (const SortedKeys* const sorted = Presorted(plan_, options_)) {
      offsets = sorted->offsets();
      order = sorted->order();
    } else if (const ByKeys* const by = plan_.keys()) {
      auto* const starts = reinterpret_cast<int64_t*>(scratch_->data());
      const KeySort sort{.keys = held.keys.address(),
                         .dtype = by->dtype,
                         .rows = RowsOf(plan_),
                         .groups = by->groups,
                         .scratch = spare,
                         .offsets = starts,
                         .order = reinterpret_cast<uint32_t*>(starts + by->groups + 1)};
      WARPFOLD_RETURN_IF_ERROR(Sort(worker, sort, input));
      WARPFOLD_RETURN_IF_ERROR(Proceed(worker));
      offsets = sort.offsets;
      order = sort.order;
    }
    if (!cells_) return ReduceStrips(worker, input, offsets, order, spare);
    CellWork& work = cells_->work;
    work.cells.data = input.a;
    work.cells.offsets = offsets;
    work.cells.order = order;
    work.output = store_->output();
    work.scratch = spare;
    return worker.ReduceCells(work);
  }

  absl::Status Sort(Worker& worker, KeySort sort, const DeviceChunk& input) {
    if (sort.rows == 0)
      return worker.Zero(sort.offsets, (sort.groups + 1) * int64_t{sizeof(int64_t)});
    const Layout& layout = plan_.plan().layout;
    Faults* const faults = store_->output().faults;
    // A filter excuses the keys of the rows that it drops.
    if (layout.filter.active) {
      WARPFOLD_RETURN_IF_ERROR(worker.Map(
          NoteBadKeys{layout, input, sort.keys, sort.dtype, sort.groups, plan_.columns(), faults},
          sort.rows));
    } else {
      sort.bad = &faults->key;
    }
    WARPFOLD_RETURN_IF_ERROR(worker.SortKeys(sort));
    return worker.Map(NoteKeyValue{faults, sort.keys, sort.dtype, 0, sort.rows}, 1);
  }

  // All the input is one step. It takes several launches, to settle the carries of its long
  // segments, and so that it can be cancelled.
  absl::Status ReduceStrips(Worker& worker, const DeviceChunk& input, const int64_t* offsets,
                            const uint32_t* order, std::byte* spare) {
    const Layout& layout = plan_.plan().layout;
    const int64_t segments = plan_.result_shape()[0];
    Table interior = LongSegments();
    interior.words = reinterpret_cast<Word*>(spare);
    const int64_t windows = interior.groups / plan_.columns();
    const Step step{.segments = {.columns = plan_.columns(),
                                 .rows = RowsOf(plan_),
                                 .count = segments,
                                 .offsets = offsets,
                                 .absolute_positions = true},
                    .stop = {.row = RowsOf(plan_)},
                    .last = segments,
                    .columns = plan_.columns(),
                    .window = store_->window(),
                    .windows = windows};
    StripWork work{.layout = layout,
                   .chunk = input,
                   .output = store_->output(),
                   .step = step,
                   .order = order,
                   .interior = interior};
    WARPFOLD_RETURN_IF_ERROR(worker.Zero(&work.output.faults->undecided, sizeof(Earliest)));
    WARPFOLD_RETURN_IF_ERROR(worker.Zero(interior.words, GroupStore::Bytes(interior)));
    const int64_t cost = input.count + plan_.Groups(0) * kFinalizeCost;
    const int64_t launches =
        options_.cancelled ? cost / heap_.info().groups.cancel_elements + 1 : 1;
    const int64_t most_segments = CeilDiv(segments, launches);
    work.step.windows = 0;
    for (int64_t& first = work.step.first; first < segments; first += most_segments) {
      work.step.last = std::min(segments, first + most_segments);
      WARPFOLD_RETURN_IF_ERROR(Proceed(worker));
      WARPFOLD_RETURN_IF_ERROR(worker.ReduceStrips(work));
    }
    work.step = step;
    work.long_only = true;
    const int64_t most_windows =
        std::min(CeilDiv(windows, launches), kMaxPendingElements / step.window);
    int64_t pending = 0;
    for (int64_t& done = work.step.first_window; done < windows; done += most_windows) {
      work.step.windows = std::min(windows - done, most_windows);
      pending += work.step.windows * step.window;
      if (pending > kMaxPendingElements) {
        WARPFOLD_RETURN_IF_ERROR(worker.Carry(layout, interior));
        pending = work.step.windows * step.window;
      }
      WARPFOLD_RETURN_IF_ERROR(Proceed(worker));
      WARPFOLD_RETURN_IF_ERROR(worker.ReduceStrips(work));
    }
    return worker.Finalize({.layout = layout,
                            .output = work.output,
                            .table = interior,
                            .count = interior.groups,
                            .interior = true,
                            .step = step});
  }

  Heap& heap_;
  GroupedPlan plan_;
  const ReductionOptions options_;
  int64_t position_ = 0;
  std::optional<CellJob> cells_;

  MemoryBudget share_;  // So that a refusal counts all the parts below together.
  // One of these two is null: the store, once input of open length has moved to states.
  std::unique_ptr<GroupStore> store_;
  std::unique_ptr<Reduction> states_;
  HeldInput held_;
  MemoryBudget::Lease lease_;  // Before the buffer, so that it outlasts it.
  std::unique_ptr<Buffer> scratch_;
};

}  // namespace

bool PrefersDirect(const GroupTuning& tuning, const GroupedPlan& plan,
                   const ReductionOptions& options) {
  if (options.keep_states || plan.plan().ops.empty() || plan.Groups(0) == 0) return false;
  const bool resident = !plan.open() && plan.arrays().OnDevice(options.resident);
  const int64_t table = TableBytes(plan);
  const int64_t held = HeldBytes(plan, options.resident, plan.elements());
  if (plan.offsets_on_device()) return resident || table > std::max(held, kSmallTable);
  if (plan.keys() == nullptr)
    return resident && !options.frugal &&
           (options.cells != nullptr || CellJob::For(tuning, plan, {}));

  if (Presorted(plan, options) != nullptr) return true;
  if (options.cells != nullptr && options.cells->work.cells.seeded) return true;
  const int64_t rows = RowsOf(plan);
  if (rows > KeySort::kMostRows || plan.keys()->groups > Cells::kMostCells) return false;
  if (!resident || options.frugal)
    return table > std::max(SaturatingSum(held, KeySort::ScratchBytes(rows)), kSmallTable);
  if (plan.columns() > tuning.scatter_columns && plan.elements() > kFewElements) return true;
  return table > std::max(SaturatingProduct(plan.elements(), kTableBytesPerElement), kSmallTable);
}

absl::StatusOr<std::unique_ptr<Reduction>> NewDirectReduction(Heap& heap, MemoryBudget& budget,
                                                              GroupedPlan plan,
                                                              ReductionOptions options) {
  auto reduction =
      std::make_unique<DirectReduction>(heap, budget, std::move(plan), std::move(options));
  WARPFOLD_RETURN_IF_ERROR(reduction->Reserve());
  return reduction;
}

}  // namespace warpfold::core
