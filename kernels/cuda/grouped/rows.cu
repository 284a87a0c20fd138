// The hot path among strips: counts and sums of whole rows of floats, which are all of one length
// and aligned to vectors. It needs no search for its strips, and reads them once for all reducers.
//
// A warp takes some consecutive rows, in rounds of one for each team of lanes. As in the strip
// kernel, their totals wait in shared memory, and at the end the lanes finalize one row each.

#include <cstdint>

#include "kernels/backend/work.h"
#include "kernels/cuda/accumulators/interval_sum.cuh"
#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/grouped/finalize.cuh"
#include "kernels/cuda/grouped/strip_totals.cuh"
#include "kernels/cuda/runtime/kernels.h"
#include "kernels/cuda/whole/tile.cuh"
#include "kernels/exact/element.h"

namespace warpfold::cuda {
namespace {

using core::Reducer;

// One lane's share of kRowReducers. An interval sum bounds any sum of finite floats.
template <class E>
class RowTotals {
 public:
  __device__ explicit RowTotals(core::ReducerSet reducers) : reducers_(reducers) {}

  __device__ __forceinline__ void Add(uint4 vector) {
    if (reducers_.Has(Reducer::kNonzeros)) {
      ForEach(vector, [&](float x) { nonzeros_ += x != 0 ? 1 : 0; });
    }
    if (reducers_.Has(Reducer::kSum)) ForEach(vector, [&](float x) { sum_.Add(x); });
    if (reducers_.Has(Reducer::kSumSquares)) {
      ForEach(vector, [&](float x) { squares_.AddProduct<1>(x, x); });
    }
  }

  // Merges each team's shares into the totals of its row. Every lane of the warp must call it.
  __device__ __forceinline__ void Deliver(int lanes, int64_t length, const StripTotals& totals) {
    const bool leads = (LaneId() & (lanes - 1)) == 0;
    const auto deliver = [&](Reducer reducer, auto& interval) {
      if (!reducers_.Has(reducer)) return;
      interval.Gather(lanes);
      if (leads) totals.Set(reducer, interval.specials(), interval.ToBounded());
    };
    deliver(Reducer::kSum, sum_);
    deliver(Reducer::kSumSquares, squares_);
    if (reducers_.Has(Reducer::kNonzeros)) {
      nonzeros_ = TeamSum(nonzeros_, lanes);
      if (leads) totals.Set(Reducer::kNonzeros, nonzeros_);
    }
    if (leads && reducers_.Has(Reducer::kCount)) totals.Set(Reducer::kCount, length);
  }

 private:
  template <class Visit>
  __device__ __forceinline__ static void ForEach(uint4 vector, Visit visit) {
    using Stored = typename E::Stored;
#pragma unroll
    for (int i = 0; i < kVectorBytes / int{sizeof(Stored)}; ++i) {
      visit(E::Widen(Unpack<Stored>(vector, i)));
    }
  }

  core::ReducerSet reducers_;
  uint32_t nonzeros_ = 0;
  IntervalSum<float, false> sum_;
  IntervalSum<float, true> squares_;
};

template <DType kType>
__global__ void __launch_bounds__(kBlockSize, 7)
    Rows(const __grid_constant__ core::StripWork work, const __grid_constant__ StripPlan plan,
         const RowPlan rows) {
  constexpr int kInFlight = 4;
  const int teams = kWarpSize >> (__ffs(rows.lanes) - 1);
  const int64_t first = WarpInGrid() * rows.per_warp;
  const auto count = static_cast<int>(core::Least<int64_t>(rows.count - first, rows.per_warp));

  for (int served = 0; served < count; served += teams) {
    const int row = served + (LaneId() >> (__ffs(rows.lanes) - 1));
    const uint4* const vectors =
        reinterpret_cast<const uint4*>(rows.data) + (first + row) * rows.vectors;
    const int end = row < count ? rows.vectors : 0;
    RowTotals<core::Element<kType>> mine(work.layout.reducers);
    for (int next = LaneId() & (rows.lanes - 1); next < end; next += kInFlight * rows.lanes) {
      uint4 loaded[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (next + i * rows.lanes < end) loaded[i] = __ldg(vectors + next + i * rows.lanes);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (next + i * rows.lanes < end) mine.Add(loaded[i]);
      }
    }
    mine.Deliver(rows.lanes, work.step.segments.length, {plan, row});
  }

  __syncwarp();
  if (LaneId() >= count) return;
  FinalizeGroup(work.layout, StripTotals(plan, LaneId()), work.output,
                rows.first_group + first + LaneId());
}

}  // namespace

const void* RowKernel(DType dtype) {
  if (dtype == DType::kF32) return reinterpret_cast<const void*>(&Rows<DType::kF32>);
  if (dtype == DType::kF16) return reinterpret_cast<const void*>(&Rows<DType::kF16>);
  return dtype == DType::kBF16 ? reinterpret_cast<const void*>(&Rows<DType::kBF16>) : nullptr;
}

}  // namespace warpfold::cuda
