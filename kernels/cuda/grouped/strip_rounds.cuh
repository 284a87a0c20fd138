// A round of the strip kernel, in which each team of lanes runs one reducer over one strip.

#ifndef WARPFOLD_KERNELS_CUDA_GROUPED_STRIP_ROUNDS_CUH_
#define WARPFOLD_KERNELS_CUDA_GROUPED_STRIP_ROUNDS_CUH_

#include <cstdint>
#include <type_traits>

#include "kernels/backend/work.h"
#include "kernels/cuda/accumulators/expansion.cuh"
#include "kernels/cuda/accumulators/interval_sum.cuh"
#include "kernels/cuda/accumulators/reader.cuh"
#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/grouped/strip_totals.cuh"
#include "kernels/reducers/accumulator.h"
#include "kernels/reducers/update.h"

namespace warpfold::cuda {

// One lane's part in a round.
struct Assignment {
  const core::Strip* strip;  // Null if the lane's team has none.
  int lanes;                 // In the team.
  StripTotals totals;

  __device__ __forceinline__ int lane() const { return LaneId() & (lanes - 1); }
  __device__ __forceinline__ bool leads() const { return lane() == 0 && strip != nullptr; }

  __device__ __forceinline__ Stride stride(const core::StripWork& work) const {
    const int64_t columns = work.step.segments.columns;
    const int turns = Turns(strip->count, lane(), lanes);
    if (work.order == nullptr) return {strip->first + lane() * columns, lanes * columns, turns};
    return {strip->first - strip->position * columns, columns, turns, lanes,
            work.order + strip->position + lane()};
  }
};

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
      dropped += fabs(kScale * (x * y)) + core::Bounded::kTiny;
    } else {
      core::LongSum<GlobalAccess>(strip->state, slot).AddProduct<kScale>(x, y);
    }
  }
};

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
    core::Bounded sum{.radius = gathered.sink.spill().dropped};
    gathered.sink.PourInto(sum);
    mine.totals.Set(R::kId, gathered.specials, sum);
  } else if constexpr (R::kKind == core::Kind::kExtreme) {
    mine.totals.Set(R::kId, gathered.extreme);
  } else {
    mine.totals.Set(R::kId, gathered.count);
  }
}

// For any data.
template <class R, class Reader>
__device__ __forceinline__ void PlainRound(const core::StripWork& work, const Assignment& mine) {
  const core::ReducerOptions& options = work.layout.options;
  auto gathered = NewStripAccumulator<R>(mine.strip, work.layout.slot(R::kId));
  if (CountsAll<R>(work.layout)) {
    if (mine.strip != nullptr) gathered.count = mine.strip->count;
  } else {
    if (mine.strip != nullptr) {
      const int64_t position = mine.strip->position + mine.lane();
      Reader::template ForEach<R>(work.layout, work.chunk, mine.stride(work),
                                  [&](auto a, auto b, int turn) {
                                    gathered.Add(a, b, position + turn * mine.lanes, options);
                                  });
      if (core::Extreme& best = gathered.extreme; work.order != nullptr && !best.empty()) {
        best = core::Extreme::At(work.order[best.position()], best.key);
      }
    }
    GatherTeam(gathered, mine.lanes);
  }
  if (mine.leads()) Deliver(gathered, work, mine);
}

template <class R, class Reader>
__device__ __noinline__ void RareRound(const core::StripWork& work, Assignment mine) {
  PlainRound<R, Reader>(work, mine);
}

// Sums with interval sums. That serves a whole group if it bounds the sum, and a state if it is
// exact. Returns false, having changed nothing, unless it serves every team.
template <class R, class Reader>
__device__ __forceinline__ bool QuickSumRound(const core::StripWork& work, const Assignment& mine) {
  IntervalSum<typename Reader::Float, R::Term::kMultiplies> sum;
  if (mine.strip != nullptr) {
    Reader::template AddTerms<R>(work.layout, work.chunk, mine.stride(work), sum);
  }
  sum.Gather(mine.lanes);
  const bool serves = !mine.leads() || (mine.strip->whole() ? sum.bounded() : sum.exact());
  if (!__all_sync(kAllLanes, serves)) return false;
  if (!mine.leads()) return true;
  if (mine.strip->whole()) {
    mine.totals.Set(R::kId, 0, sum.ToBounded());
  } else {
    core::LongSum<GlobalAccess> state(mine.strip->state, work.layout.slot(R::kId));
    sum.PourInto(state);
  }
  return true;
}

template <class R, class Reader>
__device__ __forceinline__ void Round(const core::StripWork& work, const Assignment& mine) {
  if constexpr (R::kKind != core::Kind::kSum || std::is_same_v<Reader, AnyReader>) {
    PlainRound<R, Reader>(work, mine);
  } else if (!QuickSumRound<R, Reader>(work, mine)) {
    RareRound<R, Reader>(work, mine);
  }
}

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_GROUPED_STRIP_ROUNDS_CUH_
