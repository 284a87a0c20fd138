// The kernels that work on tables of states, with a thread for each element or entry.

#include <cstdint>
#include <type_traits>

#include "kernels/core/element.h"
#include "kernels/core/group_work.h"
#include "kernels/core/totals.h"
#include "kernels/core/update.h"
#include "kernels/cuda/atomics.cuh"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/warp.cuh"

namespace warpfold::cuda {
namespace {

// Atomics are what a scatter costs. With three spare bits, a float between 2^-9 and 8 takes one
// instead of up to two. An element of a plain sum makes at most two additions, so
// kMaxPendingElements of them still fit a limb.
struct ThriftyAccess : GlobalAccess {
  static constexpr int kSpareBits = 3;
};
static_assert(2 * core::kMaxPendingElements << (core::kDigitBits + ThriftyAccess::kSpareBits) <=
              int64_t{1} << 62);

template <class R>
using ScatterAccess =
    std::conditional_t<R::kId == core::Reducer::kSum || R::kId == core::Reducer::kSumAbs,
                       ThriftyAccess, GlobalAccess>;

__global__ void __launch_bounds__(kBlockSize, 8)
    Scatter(const __grid_constant__ core::ScatterWork work) {
  const core::Layout& layout = work.layout;
  ForEachInGrid(0, work.run.count, [&](int64_t i) {
    const core::Pair pair = LoadPair(layout, work.run, i);
    const core::ScatterWork::Target target = work.TargetOf(i);
    if (target.group < 0 || !Kept(layout, work.run, i)) return;
    const core::Words state = work.table.Replica(target.group, WarpInGrid());
    core::AllReducers::ForEach(layout.reducers, [&]<class R>(R) {
      work.Add<R, ScatterAccess<R>>(i, target, state, pair.a, pair.b);
    });
  });
}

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
#pragma unroll 1
    for (int plane = 0; plane < work.output.op_count; ++plane) {
      work.output.Write(plane, group, core::Finalizer(work.layout, totals)(work.output.ops[plane]));
    }
  });
}

}  // namespace

const void* ScatterKernel() { return reinterpret_cast<const void*>(&Scatter); }
const void* CarryKernel() { return reinterpret_cast<const void*>(&Carry); }
const void* FoldKernel() { return reinterpret_cast<const void*>(&Fold); }
const void* FinalizeKernel() { return reinterpret_cast<const void*>(&Finalize); }

}  // namespace warpfold::cuda
