#include "kernels/core/group_store.h"

#include <algorithm>
#include <bit>
#include <span>
#include <string>
#include <utility>

#include "kernels/core/growth.h"
#include "kernels/core/status_macros.h"

namespace warpfold::core {
namespace {

// What the tables that only buy speed may take: the interior one, and replicas.
constexpr int64_t kSpareBytes = int64_t{16} << 20;

int64_t WindowFor(const GroupTuning& tuning, int64_t columns) {
  return columns == 1 ? tuning.window : tuning.wide_window;
}

// Copies the first `bytes` of each plane to planes that lie further apart.
absl::Status CopyPlanes(GroupKernels& kernels, void* to, int64_t to_bytes, const void* from,
                        int64_t bytes, int planes) {
  for (int plane = 0; plane < planes && bytes > 0; ++plane) {
    WARPFOLD_RETURN_IF_ERROR(kernels.Copy(static_cast<std::byte*>(to) + plane * to_bytes,
                                          static_cast<const std::byte*>(from) + plane * bytes,
                                          bytes));
  }
  return absl::OkStatus();
}

}  // namespace

GroupStore::GroupStore(Backend& backend, MemoryBudget& budget, const GroupedPlan& plan,
                       States states)
    : backend_(backend),
      plan_(plan),
      window_(WindowFor(backend.info().groups, plan.columns())),
      keeps_all_(states != States::kNone),
      lease_(budget) {
  if (states == States::kKept) return;
  for (const Op op : plan.plan().ops) {
    if (std::count(output_.ops, output_.ops + output_.op_count, op) == 0) {
      output_.ops[output_.op_count++] = op;
    }
  }
  if (plan.keys() == nullptr) SizeSegmentTables();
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
  interior_slots_ = std::clamp<int64_t>(kSpareBytes / Bytes(straddling_[0]), 1, useful);
  interior_ = NewTable(interior_slots_ * segments.columns);
}

int64_t GroupStore::Bytes(const Table& table) {
  return SaturatingProduct(table.entries(), table.words_per_entry * int64_t{sizeof(Word)});
}

Table GroupStore::NewTable(int64_t groups) const {
  const Layout& layout = plan_.plan().layout;
  return {.groups = groups,
          .words_per_entry = std::max(layout.words + layout.arbiter_words, 1),
          .planar = backend_.info().groups.planar};
}

Table GroupStore::AllTable(int64_t capacity) const {
  Table table = NewTable(keeps_all_ ? capacity : 0);
  // A table that may grow has one replica, which is simple to move.
  if (table.groups > 0 && std::ranges::count(plan_.result_shape(), kOpenExtent) == 0) {
    // Strips add to their states far more seldom than keys do.
    const int64_t spread = backend_.info().groups.spread / (plan_.keys() != nullptr ? 1 : 16);
    const int64_t most = std::min(spread / table.groups, kSpareBytes / Bytes(table));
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
  return Plane::Bytes(SaturatingProduct(capacity, output_.op_count));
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

absl::Status GroupStore::Hold(GroupKernels& kernels, int64_t groups) {
  if (fixed_ == nullptr) {
    WARPFOLD_RETURN_IF_ERROR(AllocateFixed(kernels));
  } else if (groups <= output_.capacity) {
    return absl::OkStatus();
  }
  // Old and new exist together for a moment.
  const int64_t old = results_ != nullptr ? TotalBytes(output_.capacity) - FixedBytes() : 0;
  const absl::StatusOr<int64_t> capacity = LeaseCapacity(
      groups, 2 * output_.capacity,
      [&](int64_t more) { return lease_.Resize(SaturatingSum(TotalBytes(more), old)); });
  if (const absl::Status& status = capacity.status(); !status.ok()) {
    return {status.code(),
            "with its length open, and for the data so far, " + std::string(status.message())};
  }
  WARPFOLD_RETURN_IF_ERROR(Grow(kernels, *capacity));
  return lease_.Resize(TotalBytes(*capacity));
}

absl::Status GroupStore::AllocateFixed(GroupKernels& kernels) {
  WARPFOLD_ASSIGN_OR_RETURN(fixed_, backend_.Allocate(FixedBytes()));
  std::byte* next = fixed_->data();
  const auto take = [&next](int64_t bytes) { return std::exchange(next, next + bytes); };
  output_.faults = reinterpret_cast<Faults*>(take(sizeof(Faults)));
  for (Table* table : {&straddling_[0], &straddling_[1], &interior_}) {
    table->words = reinterpret_cast<Word*>(take(Bytes(*table)));
  }
  WARPFOLD_RETURN_IF_ERROR(kernels.Zero(output_.faults, sizeof(Faults)));
  const std::span<const int64_t> offsets = plan_.offsets();
  if (offsets.empty()) return absl::OkStatus();
  offsets_ = reinterpret_cast<const int64_t*>(next);
  return kernels.Copy(next, offsets.data(), static_cast<int64_t>(offsets.size_bytes()));
}

absl::Status GroupStore::Grow(GroupKernels& kernels, int64_t capacity) {
  constexpr int64_t kWord = sizeof(Word);
  Table all = AllTable(capacity);
  Output output = output_;
  WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> results,
                            backend_.Allocate(ResultBytes(capacity)));
  output.capacity = capacity;
  const Plane first = Plane::At(results->data(), output.op_count * capacity);
  output.values = first.values;
  output.verdicts = first.verdicts;

  std::unique_ptr<Buffer> states;
  absl::Status status;
  if (keeps_all_) {
    WARPFOLD_ASSIGN_OR_RETURN(states, backend_.Allocate(Bytes(all)));
    all.words = reinterpret_cast<Word*>(states->data());
    const int planes = all.planar ? all.words_per_entry : 1;
    status.Update(kernels.Zero(all.words, Bytes(all)));
    status.Update(CopyPlanes(kernels, all.words, Bytes(all) / planes, all_.words,
                             Bytes(all_) / planes, planes));
  } else {
    status.Update(CopyPlanes(kernels, output.values, capacity * kWord, output_.values,
                             output_.capacity * kWord, output.op_count));
    status.Update(CopyPlanes(kernels, output.verdicts, capacity, output_.verdicts, output_.capacity,
                             output.op_count));
  }
  // The old buffers are freed on return.
  if (results_ != nullptr) status.Update(kernels.Wait());
  results_.swap(results);
  states_.swap(states);
  output_ = output;
  all_ = all;
  return status;
}

void GroupStore::DropStates() {
  fixed_.reset();
  states_.reset();
  lease_.Resize(ResultBytes(output_.capacity)).IgnoreError();  // Shrinking cannot fail.
}

}  // namespace warpfold::core
