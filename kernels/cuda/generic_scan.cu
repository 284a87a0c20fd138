// The kernel that takes every type and reducer. Each warp serves a share of one job, and reads it
// once for each reducer, from the cache where it fits. So jobs need have nothing in common to share
// a launch, and a reducer's registers are free again for the next.

#include <cstdint>

#include "kernels/core/accumulator.h"
#include "kernels/core/reducers.h"
#include "kernels/cuda/expansion.cuh"
#include "kernels/cuda/job.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/reader.cuh"
#include "kernels/cuda/warp.cuh"

namespace warpfold::cuda {
namespace {

template <class R>
__device__ __forceinline__ auto NewAccumulator(const Job& job, core::Word* shared) {
  if constexpr (R::kKind == core::Kind::kSum) {
    using Sink = WarpExpansion<R::Term::kMultiplies>;
    return core::Accumulator<R, Sink>{Sink(WarpTotal(shared, job.layout.slot(R::kId)))};
  } else {
    return core::Accumulator<R>{};
  }
}

template <class R>
__device__ __noinline__ void ScanShare(const Job& job, int64_t begin, int64_t end,
                                       core::Word* shared) {
  const core::Options options = job.layout.options;
  auto gathered = NewAccumulator<R>(job, shared);
  if (CountsAll<R>(job.layout)) {
    gathered.count = LaneId() == 0 ? end - begin : 0;
  } else {
    const Stride mine{begin + LaneId(), kWarpSize,
                      Turns(static_cast<int>(end - begin), LaneId(), kWarpSize)};
    const int64_t origin = job.run.origin + mine.first;
    AnyReader::ForEach<R>(job.layout, job.run, mine, [&](core::Value a, core::Value b, int turn) {
      gathered.Add(a, b, origin + turn * kWarpSize, options);
    });
  }
  Publish(gathered, job);
}

// The last job that starts at or before `warp`.
__device__ const Job& FindJob(const Job* jobs, int count, int64_t warp) {
  while (count > 1) {
    const int half = count / 2;
    if (jobs[half].first_warp <= warp) jobs += half;
    count -= half;
  }
  return *jobs;
}

__global__ void __launch_bounds__(kBlockSize, 6) GenericScanKernel(const Job* jobs, int count) {
  __shared__ core::Word totals[kWarpsPerBlock][core::kMaxSlotWords];
  const Job& job = FindJob(jobs, count, WarpInGrid());
  const int64_t begin = (WarpInGrid() - job.first_warp) * job.share;
  const int64_t end = core::Least(begin + job.share, job.run.count);
  if (begin >= end) return;
  core::AllReducers::ForEach(
      job.reducers, [&]<class R>(R) { ScanShare<R>(job, begin, end, totals[WarpInBlock()]); });
}

}  // namespace

const void* GenericScan() { return reinterpret_cast<const void*>(&GenericScanKernel); }

}  // namespace warpfold::cuda
