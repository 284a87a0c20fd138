#include "kernels/plan/group_store.h"

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "kernels/backend/growth.h"
#include "kernels/types/prefixed.h"
#include "kernels/types/status_macros.h"

namespace warpfold::core {
namespace {

int64_t WindowFor(const GroupTuning& tuning, int64_t columns) {
  return columns == 1 ? tuning.window : tuning.wide_window;
}

// Copies the first `bytes` of each plane to planes that lie further apart.
absl::Status CopyPlanes(Worker& worker, void* to, int64_t to_bytes, const void* from, int64_t bytes,
                        int planes) {
  for (int plane = 0; plane < planes && bytes > 0; ++plane) {
    WARPFOLD_RETURN_IF_ERROR(worker.Copy(static_cast<std::byte*>(to) + plane * to_bytes,
                                         static_cast<const std::byte*>(from) + plane * bytes,
                                         bytes));
  }
  return absl::OkStatus();
}

}  // namespace

GroupStore::GroupStore(Heap& heap, MemoryBudget& budget, const GroupedPlan& plan, States states,
                       const ReductionOptions& options)
    : heap_(heap),
      plan_(plan),
      window_(WindowFor(heap.info().groups, plan.columns())),
      spare_bytes_(options.frugal ? 0 : SpareBytes(budget)),
      owns_results_(options.destinations.empty()),
      states_kind_(states),
      keeps_all_(states == States::kNeeded || states == States::kKept),
      offsets_(options.offsets),
      lease_(budget) {
  if (states == States::kKept) return;
  for (const Op op : plan.plan().ops) {
    if (std::count(output_.ops, output_.ops + output_.op_count, op) > 0) continue;
    if (!owns_results_) output_.planes[output_.op_count] = options.destinations.at(op);
    output_.ops[output_.op_count++] = op;
  }
  if (states == States::kNone) return;
  if (!plan.whole() && plan.keys() == nullptr && !plan.offsets_on_device()) SizeSegmentTables();
}

int64_t GroupStore::SpareBytes(const MemoryBudget& budget) {
  return std::min(int64_t{16} << 20, budget.limit() / 8);
}

Plane GroupStore::results(Op op) const {
  return output_.planes[std::find(output_.ops, output_.ops + output_.op_count, op) - output_.ops];
}

bool GroupStore::NotesFaults() const {
  const Layout& layout = plan_.plan().layout;
  return plan_.keys() != nullptr || layout.reducers.Has(Reducer::kFirstNan) ||
         (layout.reducers.Has(Reducer::kSum) && !IsFloat(layout.a));
}

void GroupStore::SizeSegmentTables() {
  const Segments segments = plan_.segments();
  const bool uniform = segments.offsets == nullptr;
  const int64_t longest = uniform ? std::min(segments.length, segments.rows) : segments.rows;
  keeps_all_ = segments.folds() || (uniform && segments.count == 1 && longest > window_);
  if (keeps_all_ || segments.count == 0 || segments.columns == 0) return;

  for (int i = 0; i < std::min<int64_t>(segments.count, 2); ++i) {
    straddling_[i] = NewTable(segments.columns);
  }
  if (longest <= window_) return;
  const int64_t useful = uniform ? segments.count : CeilDiv(segments.rows, window_);
  interior_slots_ = std::clamp<int64_t>(spare_bytes_ / Bytes(straddling_[0]), 1, useful);
  interior_ = NewTable(interior_slots_ * segments.columns);
}

int64_t GroupStore::Bytes(const Table& table) {
  return SaturatingProduct(table.entries(), table.words_per_entry * int64_t{sizeof(Word)});
}

Table GroupStore::NewTable(int64_t groups) const {
  const Layout& layout = plan_.plan().layout;
  return {.groups = groups,
          .words_per_entry = std::max(layout.words + layout.arbiter_words, 1),
          .planar = heap_.info().groups.planar};
}

Table GroupStore::AllTable(int64_t capacity) const {
  Table table = NewTable(keeps_all_ ? capacity : 0);
  // A table that may grow has one replica, which is simple to move.
  if (table.groups > 0 && !plan_.whole() &&
      std::ranges::count(plan_.result_shape(), kUnknownLength) == 0) {
    // Strips add to their states far more seldom than keys do.
    const int64_t spread = heap_.info().groups.spread / (plan_.keys() != nullptr ? 1 : 16);
    const int64_t most = std::min(spread / table.groups, spare_bytes_ / Bytes(table));
    table.replicas = static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(most, 1)));
  }
  return table;
}

Table GroupStore::Interior(int64_t slots) const {
  Table table = interior_;
  table.groups = slots * plan_.columns();
  return table;
}

int64_t GroupStore::ResultBytes(int64_t capacity) const {
  return owns_results_ ? Plane::Bytes(SaturatingProduct(capacity, output_.op_count)) : 0;
}

int64_t GroupStore::FixedBytes() const {
  auto bytes = static_cast<int64_t>(sizeof(Faults) + plan_.offsets().size_bytes());
  for (const Table& table : {straddling_[0], straddling_[1], interior_}) {
    bytes = SaturatingSum(bytes, Bytes(table));
  }
  return bytes;
}

int64_t GroupStore::TotalBytes(int64_t capacity) const {
  return SaturatingSum(FixedBytes(),
                       SaturatingSum(ResultBytes(capacity), Bytes(AllTable(capacity))));
}

absl::Status GroupStore::Reserve() { return lease_.Resize(TotalBytes(plan_.Groups(0))); }

absl::Status GroupStore::Hold(Worker& worker, int64_t groups) {
  if (fixed_ == nullptr) {
    WARPFOLD_RETURN_IF_ERROR(AllocateFixed(worker));
  } else if (groups <= capacity_) {
    return absl::OkStatus();
  }
  // Old and new exist together for a moment.
  const int64_t old = results_ != nullptr ? TotalBytes(capacity_) - FixedBytes() : 0;
  const absl::StatusOr<int64_t> capacity = LeaseCapacity(groups, 2 * capacity_, [&](int64_t more) {
    return lease_.Resize(SaturatingSum(TotalBytes(more), old));
  });
  if (!capacity.ok())
    return Prefixed("with its length open, and for the data so far, ", capacity.status());
  WARPFOLD_RETURN_IF_ERROR(Grow(worker, *capacity));
  return lease_.Resize(TotalBytes(*capacity));
}

absl::Status GroupStore::AllocateFixed(Worker& worker) {
  WARPFOLD_ASSIGN_OR_RETURN(fixed_, heap_.Allocate(FixedBytes()));
  std::byte* next = fixed_->data();
  const auto take = [&next](int64_t bytes) { return std::exchange(next, next + bytes); };
  output_.faults = reinterpret_cast<Faults*>(take(sizeof(Faults)));
  for (Table* table : {&straddling_[0], &straddling_[1], &interior_}) {
    table->words = reinterpret_cast<Word*>(take(Bytes(*table)));
  }
  // The finalizer of a whole array leaves nothing undecided, and cells keep their own list.
  if (NotesFaults() || (!plan_.whole() && states_kind_ != States::kNone))
    WARPFOLD_RETURN_IF_ERROR(worker.Zero(output_.faults, sizeof(Faults)));
  const std::span<const int64_t> offsets = plan_.offsets();
  if (offsets.empty()) return absl::OkStatus();
  offsets_ = reinterpret_cast<const int64_t*>(next);
  return worker.Copy(next, offsets.data(), static_cast<int64_t>(offsets.size_bytes()));
}

absl::Status GroupStore::Grow(Worker& worker, int64_t capacity) {
  constexpr int64_t kWord = sizeof(Word);
  Table all = AllTable(capacity);
  Output output = output_;
  WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> results, heap_.Allocate(ResultBytes(capacity)));
  const Plane first = Plane::At(results->data(), owns_results_ ? output.op_count * capacity : 0);
  for (int i = 0; owns_results_ && i < output.op_count; ++i) {
    output.planes[i] = {first.words() + i * capacity, first.verdicts + i * capacity};
  }

  std::unique_ptr<Buffer> states;
  absl::Status status;
  if (keeps_all_) {
    WARPFOLD_ASSIGN_OR_RETURN(states, heap_.Allocate(Bytes(all)));
    all.words = reinterpret_cast<Word*>(states->data());
    const int planes = all.planar ? all.words_per_entry : 1;
    status.Update(worker.Zero(all.words, Bytes(all)));
    status.Update(CopyPlanes(worker, all.words, Bytes(all) / planes, all_.words,
                             Bytes(all_) / planes, planes));
  } else {
    const Plane old = output_.planes[0];
    status.Update(CopyPlanes(worker, first.values, capacity * kWord, old.values, capacity_ * kWord,
                             output.op_count));
    status.Update(
        CopyPlanes(worker, first.verdicts, capacity, old.verdicts, capacity_, output.op_count));
  }
  // The old buffers are freed on return.
  if (results_ != nullptr) status.Update(worker.Wait());
  results_.swap(results);
  states_.swap(states);
  capacity_ = capacity;
  output_ = output;
  all_ = all;
  return status;
}

void GroupStore::DropStates() {
  fixed_.reset();
  states_.reset();
  lease_.Resize(ResultBytes(capacity_)).IgnoreError();  // Shrinking cannot fail.
}

}  // namespace warpfold::core
