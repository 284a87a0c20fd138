// The kernel for axes, blocks and offsets.
//
// A warp takes up to 32 strips, and serves them in rounds: in each, teams of lanes that suit the
// strips' length reduce one strip each. A strip that is part of a group is added to the group's
// state. One that is a whole group never gets a state: its totals wait in shared memory, and at the
// end the lanes finalize one group each.

#ifndef WARPFOLD_KERNELS_CUDA_STRIPS_CUH_
#define WARPFOLD_KERNELS_CUDA_STRIPS_CUH_

#include <cstdint>

#include "kernels/core/accumulator.h"
#include "kernels/core/finalize.h"
#include "kernels/core/group_work.h"
#include "kernels/core/update.h"
#include "kernels/cuda/expansion.cuh"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/reader.cuh"
#include "kernels/cuda/strip_totals.cuh"
#include "kernels/cuda/warp.cuh"

namespace warpfold::cuda {

// Where what an expansion cannot hold goes: to the group's state if the strip has one, and
// otherwise into a bound on the error.
struct StripSpill {
  const core::Strip* strip;
  core::Slot slot;
  double dropped = 0;

  __device__ __forceinline__ void Add(double x) {
    if (strip->whole()) {
      dropped += fabs(x);
    } else {
      core::LongSum<GlobalAccess>(strip->state, slot).Add(x);
    }
  }

  template <int kScale>
  __device__ __forceinline__ void AddProduct(double x, double y) {
    if (strip->whole()) {
      dropped += fabs(kScale * (x * y)) + core::Ball::kTiny;
    } else {
      core::LongSum<GlobalAccess>(strip->state, slot).AddProduct<kScale>(x, y);
    }
  }
};

// One lane's part in a round.
struct Assignment {
  const core::Strip* strip;  // Null if the lane's team has none.
  int lanes;                 // In the team.
  StripTotals totals;
};

template <class Reader>
__device__ __forceinline__ bool Gathers(const core::StripWork& work) {
  return Reader::kMayGather && work.order != nullptr;
}

// Enough lanes to read whole sectors of memory, and few enough to repay their merge.
__device__ __forceinline__ int TeamSize(int rows, int64_t columns, bool gathers) {
  if (gathers && rows <= 64) return 1;
  if (columns >= 8 || rows <= 8) return 1;  // Neighbouring lanes read neighbouring memory anyway.
  if (rows <= 32) return 4;
  return rows <= 512 ? 8 : kWarpSize;
}

template <class R>
__device__ __forceinline__ auto NewStripAccumulator(const core::Strip* strip, core::Slot slot) {
  if constexpr (R::kKind == core::Kind::kSum) {
    using Sink = Expansion<R::Term::kMultiplies, StripSpill>;
    return core::Accumulator<R, Sink>{Sink({strip, slot})};
  } else {
    return core::Accumulator<R>{};
  }
}

// Leaves each team's result in its first lane.
template <class R, class Sink>
__device__ __forceinline__ void GatherTeam(core::Accumulator<R, Sink>& gathered, int lanes) {
  if constexpr (R::kKind == core::Kind::kCounter) {
    gathered.count = TeamSum(static_cast<uint32_t>(gathered.count), lanes);
  } else if constexpr (R::kKind == core::Kind::kExtreme) {
    gathered.extreme = TeamBest(gathered.extreme, lanes);
  } else {
    gathered.sink.Gather(lanes);
    double& dropped = gathered.sink.spill().dropped;
    if (__any_sync(kAllLanes, dropped != 0 || gathered.specials != 0)) {
      dropped = TeamSum(dropped, lanes);
      gathered.specials = TeamOr(gathered.specials, lanes);
    }
  }
}

template <class R, class Sink>
__device__ __forceinline__ void Deliver(core::Accumulator<R, Sink>& gathered,
                                        const core::StripWork& work, const Assignment& mine) {
  if constexpr (R::kId == core::Reducer::kFirstNan) {
    work.NoteNan(*mine.strip, gathered.extreme);
  } else if (!mine.strip->whole()) {
    if constexpr (R::kKind == core::Kind::kSum) gathered.sink.PourInto(gathered.sink.spill());
    core::Deposit<GlobalAccess>(gathered, work.layout, mine.strip->state);
  } else if constexpr (R::kKind == core::Kind::kSum) {
    core::Ball sum{.radius = gathered.sink.spill().dropped};
    gathered.sink.PourInto(sum);
    mine.totals.Set(R::kId, gathered.specials, sum);
  } else if constexpr (R::kKind == core::Kind::kExtreme) {
    mine.totals.Set(R::kId, gathered.extreme);
  } else {
    mine.totals.Set(R::kId, gathered.count);
  }
}

template <class R, class Reader>
__device__ __forceinline__ void ReduceRound(const core::StripWork& work, const Assignment& mine) {
  const core::Options& options = work.layout.options;
  const int lane = LaneId() & (mine.lanes - 1);
  auto gathered = NewStripAccumulator<R>(mine.strip, work.layout.slot(R::kId));
  if (mine.strip != nullptr) {
    const int64_t columns = work.step.segments.columns;
    const int64_t position = mine.strip->position + lane;
    Stride stride{mine.strip->first + lane * columns, mine.lanes * columns,
                  Turns(mine.strip->count, lane, mine.lanes)};
    if (Gathers<Reader>(work)) {
      stride = {stride.first - position * columns, columns, stride.turns, work.order + position,
                mine.lanes};
    }
    if (CountsAll<R>(work.layout)) {
      gathered.count = stride.turns;
    } else {
      Reader::template ForEach<R>(work.layout, work.run, stride, [&](auto a, auto b, int turn) {
        gathered.Add(a, b, position + turn * mine.lanes, options);
      });
    }
    if (core::Extreme& best = gathered.extreme; Gathers<Reader>(work) && !best.empty()) {
      best = core::Extreme::At(work.order[best.position()], best.key);
    }
  }
  GatherTeam(gathered, mine.lanes);
  if (lane == 0 && mine.strip != nullptr) Deliver(gathered, work, mine);
}

template <class Reader, class R>
inline constexpr bool kTakes = Reader::kReducers.Has(R::kId);

template <class Reader>
__global__ void __launch_bounds__(kBlockSize, 6)
    StripKernel(const __grid_constant__ core::StripWork work,
                const __grid_constant__ StripPlan plan) {
  alignas(core::Strip) __shared__ std::byte strip_bytes[kBlockSize * sizeof(core::Strip)];
  __shared__ uint8_t queues[kWarpsPerBlock][kWarpSize];
  extern __shared__ core::Word block_words[];
  core::Strip* const strips =
      reinterpret_cast<core::Strip*>(strip_bytes) + WarpInBlock() * kWarpSize;
  uint8_t* const queue = queues[WarpInBlock()];
  core::Word* const words = block_words + WarpInBlock() * plan.words * kWarpSize;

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
      own.group < 0 ? 0 : TeamSize(own.count, work.step.segments.columns, Gathers<Reader>(work));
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
      const Assignment mine{busy ? &strips[strip] : nullptr, lanes, {plan, words, strip}};
      core::AllReducers::ForEach(work.layout.reducers, [&]<class R>(R) {
        if constexpr (kTakes<Reader, R>) ReduceRound<R, Reader>(work, mine);
      });
    }
  }

  __syncwarp();
  if (!own.whole()) return;
  const StripTotals totals(plan, words, LaneId());
#pragma unroll 1
  for (int plane = 0; plane < work.output.op_count; ++plane) {
    work.output.Write(plane, own.group,
                      core::Finalizer(work.layout, totals)(work.output.ops[plane]));
  }
}

template <core::DType kType, bool kGathers>
const void* TypedStripKernel() {
  return reinterpret_cast<const void*>(&StripKernel<TypedReader<kType, kGathers>>);
}

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_STRIPS_CUH_
