// The kernel that takes every type and reducer. Each warp serves a share of one work item, and
// reads it once for each reducer, from the cache where it fits. So work items need have nothing in
// common to share a launch, and a reducer's registers are free again for the next.

#include <cstdint>

#include "kernels/cuda/accumulators/expansion.cuh"
#include "kernels/cuda/accumulators/reader.cuh"
#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/runtime/kernels.h"
#include "kernels/cuda/whole/launch_work.h"
#include "kernels/reducers/accumulator.h"
#include "kernels/reducers/reducers.h"

namespace warpfold::cuda {
namespace {

template <class R>
__device__ __forceinline__ auto NewAccumulator(const LaunchWork& work, core::Word* shared) {
  if constexpr (R::kKind == core::Kind::kSum) {
    using Sink = WarpExpansion<R::Term::kMultiplies>;
    return core::Accumulator<R, Sink>{Sink(WarpTotal(shared, work.layout.slot(R::kId)))};
  } else {
    return core::Accumulator<R>{};
  }
}

template <class R>
__device__ __noinline__ void ReduceShare(const LaunchWork& work, int64_t begin, int64_t end,
                                         core::Word* shared) {
  const core::ReducerOptions options = work.layout.options;
  auto gathered = NewAccumulator<R>(work, shared);
  if (CountsAll<R>(work.layout)) {
    gathered.count = LaneId() == 0 ? end - begin : 0;
  } else {
    const Stride mine{begin + LaneId(), kWarpSize,
                      Turns(static_cast<int>(end - begin), LaneId(), kWarpSize)};
    const int64_t origin = work.chunk.origin + mine.first;
    AnyReader::ForEach<R>(work.layout, work.chunk, mine,
                          [&](core::Value a, core::Value b, int turn) {
                            gathered.Add(a, b, origin + turn * kWarpSize, options);
                          });
  }
  Publish(gathered, work);
}

// The last work item that starts at or before `warp`.
__device__ const LaunchWork& FindItem(const LaunchWork* items, int count, int64_t warp) {
  while (count > 1) {
    const int half = count / 2;
    if (items[half].first_warp <= warp) items += half;
    count -= half;
  }
  return *items;
}

__global__ void __launch_bounds__(kBlockSize, 6)
    GenericReduceKernel(const LaunchWork* items, int count, const __grid_constant__ FewItems few) {
  __shared__ core::Word totals[kWarpsPerBlock][core::kMaxSlotWords];
  LetNextKernelStart();
  const LaunchWork& work = FindItem(items != nullptr ? items : few.items, count, WarpInGrid());
  const int64_t begin = (WarpInGrid() - work.first_warp) * work.share;
  const int64_t end = core::Least(begin + work.share, work.chunk.count);
  if (begin >= end) return;
  core::AllReducers::ForEach(
      work.reducers, [&]<class R>(R) { ReduceShare<R>(work, begin, end, totals[WarpInBlock()]); });
}

}  // namespace

const void* GenericReduce() { return reinterpret_cast<const void*>(&GenericReduceKernel); }

}  // namespace warpfold::cuda
