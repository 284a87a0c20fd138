// Finalizes exactly the few results that double-double arithmetic could not decide. The numbers
// are long, so a warp takes one group at a time, with its arena in shared memory.

#include <cstdint>

#include "kernels/backend/work.h"
#include "kernels/cuda/accumulators/atomics.cuh"
#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/grouped/finalize.cuh"
#include "kernels/cuda/runtime/kernels.h"
#include "kernels/exact/element.h"
#include "kernels/reducers/totals.h"
#include "kernels/reducers/update.h"

namespace warpfold::cuda {
namespace {

constexpr int kMaxStateWords = [] {
  core::Layout widest{.paired = true, .reducers = core::AllReducers::kSet};
  core::AssignSlots(widest);
  return widest.words;
}();

// Calls body(i) with the whole warp, for each i in [0, count) whose group has an undecided result.
// group_of(i) is negative where there is no group.
template <class GroupOf, class Body>
__device__ __forceinline__ void ForEachUndecided(const core::Output& output, int64_t count,
                                                 GroupOf group_of, Body body) {
  if (!output.faults->undecided.found()) return;
  for (int64_t first = int64_t{blockIdx.x} * kWarpSize; first < count;
       first += int64_t{gridDim.x} * kWarpSize) {
    const int64_t group = first + LaneId() < count ? group_of(first + LaneId()) : -1;
    bool undecided = false;
    for (int plane = 0; group >= 0 && plane < output.op_count; ++plane) {
      undecided |= output.verdict(plane, group) == core::Verdict::kUndecided;
    }
    for (uint32_t left = __ballot_sync(kAllLanes, undecided); left != 0; left &= left - 1) {
      body(first + __ffs(static_cast<int>(left)) - 1);
    }
  }
}

__device__ void Decide(const core::Layout& layout, core::ConstWords state,
                       const core::Output& output, int64_t group) {
  __shared__ core::Arena arena;
  __syncwarp();
  for (int plane = 0; LaneId() == 0 && plane < output.op_count; ++plane) {
    if (output.verdict(plane, group) != core::Verdict::kUndecided) continue;
    output.Write(plane, group, FinalizeExactly(output.ops[plane], layout, state, arena));
  }
  __syncwarp();
}

// Reads the strip again, into a state. Only results from counts and sums are ever undecided.
__device__ void DecideStrip(const core::StripWork& work, const core::Strip& strip) {
  __shared__ core::Word state[kMaxStateWords];
  const core::Layout& layout = work.layout;
  for (int i = LaneId(); i < layout.words; i += kWarpSize) state[i] = 0;
  __syncwarp();
  for (int row = LaneId(); row < strip.count; row += kWarpSize) {
    const int64_t index = work.IndexOf(strip, row);
    if (!Kept(layout, work.chunk, index)) continue;
    const core::Pair pair = LoadPair(layout, work.chunk, index);
    core::AllReducers::ForEach(layout.reducers, [&]<class R>(R) {
      if constexpr (R::kKind != core::Kind::kExtreme) {
        core::AddPair<R, SharedAccess>(layout, {state}, pair.a, pair.b, 0);
      }
    });
  }
  Decide(layout, {state}, work.output, strip.group);
}

__global__ void __launch_bounds__(kWarpSize)
    DecideStrips(const __grid_constant__ core::StripWork work) {
  ForEachUndecided(
      work.output, work.short_strips(),
      [&](int64_t index) {
        const core::Strip strip = work.ShortStrip(index);
        return strip.whole() ? strip.group : -1;
      },
      [&](int64_t index) { DecideStrip(work, work.ShortStrip(index)); });
}

__global__ void __launch_bounds__(kWarpSize)
    DecideTable(const __grid_constant__ core::TableWork work) {
  ForEachUndecided(
      work.output, work.count, [&](int64_t entry) { return work.GroupOf(entry); },
      [&](int64_t entry) {
        Decide(work.layout, work.table[entry], work.output, work.GroupOf(entry));
      });
}

// A whole array's results follow its last kernel closely, so they take one launch, side by side.
__global__ void __launch_bounds__(kWarpSize)
    FinalizeAlone(const __grid_constant__ core::TableWork work) {
  __shared__ core::Word state[kMaxStateWords];
  __shared__ core::Arena arena;
  const core::Layout& layout = work.layout;
  AwaitKernelBefore();
  for (int i = LaneId(); i < layout.words; i += kWarpSize) state[i] = work.table[0][i];
  __syncwarp();
  const int64_t group = work.GroupOf(0);
  if (LaneId() != 0 || group < 0) return;
  const Op op = work.output.ops[blockIdx.x];
  core::Outcome outcome = FinalizeOne(layout, core::QuickTotals{{layout, {state}}}, op);
  if (outcome.verdict == core::Verdict::kUndecided)
    outcome = FinalizeExactly(op, layout, {state}, arena);
  work.output.Write(blockIdx.x, group, outcome);
}

}  // namespace

const void* FinalizeAloneKernel() { return reinterpret_cast<const void*>(&FinalizeAlone); }

const void* DecideStripsKernel() { return reinterpret_cast<const void*>(&DecideStrips); }
const void* DecideTableKernel() { return reinterpret_cast<const void*>(&DecideTable); }

}  // namespace warpfold::cuda
