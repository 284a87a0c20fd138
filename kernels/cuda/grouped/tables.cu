// The kernels that work on tables of states, with a thread for each entry.

#include <cstdint>

#include "kernels/backend/work.h"
#include "kernels/cuda/accumulators/atomics.cuh"
#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/grouped/finalize.cuh"
#include "kernels/cuda/runtime/kernels.h"
#include "kernels/reducers/totals.h"
#include "kernels/reducers/update.h"

namespace warpfold::cuda {
namespace {

__global__ void Carry(const __grid_constant__ core::Layout layout, const core::Table table) {
  ForEachInGrid(0, table.entries(), [&](int64_t entry) { Normalize(layout, table[entry]); });
}

// Merges the other replicas into the first.
__global__ void Fold(const __grid_constant__ core::Layout layout, const core::Table table) {
  ForEachInGrid(table.groups, table.entries(), [&](int64_t entry) {
    core::MergeState<GlobalAccess>(layout, table[entry], table[entry % table.groups]);
  });
}

__global__ void __launch_bounds__(kBlockSize, 8)
    Finalize(const __grid_constant__ core::TableWork work) {
  ForEachInGrid(0, work.count, [&](int64_t entry) {
    const int64_t group = work.GroupOf(entry);
    if (group < 0) return;
    const core::QuickTotals totals{{work.layout, work.table[entry]}};
    FinalizeGroup(work.layout, totals, work.output, group);
  });
}

}  // namespace

const void* CarryKernel() { return reinterpret_cast<const void*>(&Carry); }
const void* FoldKernel() { return reinterpret_cast<const void*>(&Fold); }
const void* FinalizeKernel() { return reinterpret_cast<const void*>(&Finalize); }

}  // namespace warpfold::cuda
