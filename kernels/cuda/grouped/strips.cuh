// The kernel for axes, blocks and offsets.
//
// A warp takes up to 32 strips, and serves them in rounds: in each, teams of lanes that suit the
// strips' length reduce one strip each. A strip that is part of a group is added to the group's
// state. One that is a whole group never gets a state: its totals wait in shared memory, and at the
// end the lanes finalize one group each.

#ifndef WARPFOLD_KERNELS_CUDA_GROUPED_STRIPS_CUH_
#define WARPFOLD_KERNELS_CUDA_GROUPED_STRIPS_CUH_

#include <cstdint>
#include <type_traits>

#include "kernels/backend/work.h"
#include "kernels/cuda/accumulators/reader.cuh"
#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/grouped/finalize.cuh"
#include "kernels/cuda/grouped/strip_rounds.cuh"
#include "kernels/cuda/grouped/strip_totals.cuh"
#include "kernels/cuda/runtime/kernels.h"

namespace warpfold::cuda {

// Enough lanes to read whole sectors of memory, and few enough to repay their merge.
__device__ __forceinline__ int TeamSize(int rows, int64_t columns, bool gathers) {
  if (gathers && rows <= 64) return 1;
  if (columns >= 8 || rows <= 8) return 1;  // Neighbouring lanes read neighbouring memory anyway.
  if (rows <= 32) return 4;
  return rows <= 512 || columns > 1 ? 8 : kWarpSize;
}

// Blocks on a multiprocessor. A widening reader hides its latency by itself, and with more than
// four it spills: on an H100, rows of 512 doubles take 1.17 of a plain sum's time, and 1.37 with
// five.
template <class Reader>
inline constexpr int kStripBlocks = std::is_same_v<Reader, AnyReader> ? 6 : 4;

template <class Reader>
__global__ void __launch_bounds__(kBlockSize, kStripBlocks<Reader>)
    StripKernel(const __grid_constant__ core::StripWork work,
                const __grid_constant__ StripPlan plan) {
  alignas(core::Strip) __shared__ std::byte strip_bytes[kBlockSize * sizeof(core::Strip)];
  __shared__ uint8_t queues[kWarpsPerBlock][kWarpSize];
  core::Strip* const strips =
      reinterpret_cast<core::Strip*>(strip_bytes) + WarpInBlock() * kWarpSize;
  uint8_t* const queue = queues[WarpInBlock()];

  // Each lane locates one strip. The long ones go first, so that no long one is last to finish.
  core::Strip& own = strips[LaneId()];
  own = {};
  const int64_t long_warps = WarpsInGrid() - plan.short_warps;
  if (WarpInGrid() < long_warps) {
    const int64_t index = WarpInGrid() * plan.long_batch + LaneId();
    if (LaneId() < plan.long_batch && index < work.long_strips()) own = work.LongStrip(index);
  } else {
    const int64_t index = (WarpInGrid() - long_warps) * plan.short_batch + LaneId();

    if (LaneId() < plan.short_batch && index < work.short_strips()) own = work.ShortStrip(index);
  }

  // 0 once the lane's strip has been served.
  int wanted =
      own.group < 0 ? 0 : TeamSize(own.count, work.step.segments.columns, work.order != nullptr);
  while (const uint32_t waiting = __ballot_sync(kAllLanes, wanted != 0)) {
    const int lanes = __shfl_sync(kAllLanes, wanted, __ffs(static_cast<int>(waiting)) - 1);
    const uint32_t alike = __ballot_sync(kAllLanes, wanted == lanes);
    __syncwarp();
    if (wanted == lanes) {
      queue[__popc(alike & ((1U << LaneId()) - 1))] = LaneId();
      wanted = 0;
    }
    __syncwarp();
    const int shift = __ffs(lanes) - 1;
    for (int served = 0; served < __popc(alike); served += kWarpSize >> shift) {
      const int place = served + (LaneId() >> shift);
      const bool busy = place < __popc(alike);
      const int strip = busy ? queue[place] : 0;
      const Assignment mine{busy ? &strips[strip] : nullptr, lanes, {plan, strip}};
      core::AllReducers::ForEach(work.layout.reducers, [&]<class R>(R) {
        if constexpr (Reader::kReducers.Has(R::kId)) Round<R, Reader>(work, mine);
      });
    }
  }

  __syncwarp();
  if (own.whole()) FinalizeGroup(work.layout, StripTotals(plan, LaneId()), work.output, own.group);
}

template <class Float>
const void* WideningStripKernel() {
  return reinterpret_cast<const void*>(&StripKernel<WideningReader<Float>>);
}

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_GROUPED_STRIPS_CUH_
