// The kernel that takes every type and reducer. Each warp serves a share of one job, and reads it
// once for each reducer, from the cache where it fits. So jobs need have nothing in common to share
// a launch, and a reducer's registers are free again for the next.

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
__device__ __forceinline__ auto NewAccumulator(const LaunchWork& job, core::Word* shared) {
  if constexpr (R::kKind == core::Kind::kSum) {
    using Sink = WarpExpansion<R::Term::kMultiplies>;
    return core::Accumulator<R, Sink>{Sink(WarpTotal(shared, job.layout.slot(R::kId)))};
  } else {
    return core::Accumulator<R>{};
  }
}

template <class R>
__device__ __noinline__ void ReduceShare(const LaunchWork& job, int64_t begin, int64_t end,
                                         core::Word* shared) {
  const core::ReducerOptions options = job.layout.options;
  auto gathered = NewAccumulator<R>(job, shared);
  if (CountsAll<R>(job.layout)) {
    gathered.count = LaneId() == 0 ? end - begin : 0;
  } else {
    const Stride mine{begin + LaneId(), kWarpSize,
                      Turns(static_cast<int>(end - begin), LaneId(), kWarpSize)};
    const int64_t origin = job.chunk.origin + mine.first;
    AnyReader::ForEach<R>(job.layout, job.chunk, mine, [&](core::Value a, core::Value b, int turn) {
      gathered.Add(a, b, origin + turn * kWarpSize, options);
    });
  }
  Publish(gathered, job);
}

// The last job that starts at or before `warp`.
__device__ const LaunchWork& FindJob(const LaunchWork* jobs, int count, int64_t warp) {
  while (count > 1) {
    const int half = count / 2;
    if (jobs[half].first_warp <= warp) jobs += half;
    count -= half;
  }
  return *jobs;
}

__global__ void __launch_bounds__(kBlockSize, 6)
    GenericReduceKernel(const LaunchWork* jobs, int count, const __grid_constant__ FewJobs few) {
  __shared__ core::Word totals[kWarpsPerBlock][core::kMaxSlotWords];
  const LaunchWork& job = FindJob(jobs != nullptr ? jobs : few.jobs, count, WarpInGrid());
  const int64_t begin = (WarpInGrid() - job.first_warp) * job.share;
  const int64_t end = core::Least(begin + job.share, job.chunk.count);
  if (begin >= end) return;
  core::AllReducers::ForEach(
      job.reducers, [&]<class R>(R) { ReduceShare<R>(job, begin, end, totals[WarpInBlock()]); });
}

}  // namespace

const void* GenericReduce() { return reinterpret_cast<const void*>(&GenericReduceKernel); }

}  // namespace warpfold::cuda
