// Cells and the sort of keys on the CPU.

#include "kernels/cpu/cpu_worker.h"

#include <algorithm>
#include <utility>

#include "kernels/backend/cells.h"
#include "kernels/exact/element.h"

namespace warpfold::cpu {

absl::Status CpuWorker::ReduceCells(const core::CellWork& /*work*/,
                                    const std::function<bool()>& /*cancelled*/) {
  return absl::InternalError("the CPU's tuning accepts no cells");
}

// A counting sort. offsets[group + 1] is first the group's size, then its start, and last its end.
absl::Status CpuWorker::SortKeys(const core::KeySort& work) {
  auto* const groups = reinterpret_cast<uint32_t*>(work.scratch);
  std::fill_n(work.offsets, work.groups + 1, 0);
  for (int64_t row = 0; row < work.rows; ++row) {
    const int64_t key = core::LoadInteger(work.dtype, work.keys, row);
    groups[row] = work.GroupOf(key, row);
    if (groups[row] != key && work.bad != nullptr) work.bad->Note(row);
    ++work.offsets[groups[row] + 1];
  }
  int64_t next = 0;
  for (int64_t group = 0; group < work.groups; ++group)
    next += std::exchange(work.offsets[group + 1], next);
  for (int64_t row = 0; row < work.rows; ++row) work.order[work.offsets[groups[row] + 1]++] = row;
  return absl::OkStatus();
}

}  // namespace warpfold::cpu
