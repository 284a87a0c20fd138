// Finds the segments that are long, and those that are not empty.

#include <cstdint>

#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/cells/pass.h"

namespace warpfold::cuda {
namespace {

// A long segment holds a row that is a multiple of a part's length, so only those rows are searched
// for, however many segments there are.
__device__ void CutLong(const CellPass& pass) {
  const CellMap& map = pass.map;
  const int64_t length = pass.part_members;
  ForEachInGrid(0, core::CeilDiv<int64_t>(map.members, length), [&](int64_t i) {
    const int64_t row = i * length;
    const auto segment =
        static_cast<uint32_t>(core::LowerBound(map.offsets + 1, map.bands, row + 1));
    if (segment == map.bands) return;
    const int64_t begin = map.offsets[segment];
    const int64_t members = map.offsets[segment + 1] - begin;
    // The first such row speaks for the segment.
    if (members <= length || row < begin || row - length >= begin) return;
    const auto parts = static_cast<uint32_t>(core::CeilDiv(members, length));
    const uint32_t first = atomicAdd(&pass.counts->parts, parts);
    pass.cut_segments[atomicAdd(&pass.counts->cut_segments, 1)] = {segment, first};
    for (uint32_t part = 0; part < parts; ++part)
      pass.segment_parts[first + part] = {segment, part};
  });
}

// A warp reserves room for many segments at once, since every warp must use the one counter.
__device__ void ListFilled(const CellPass& pass) {
  const CellMap& map = pass.map;
  const int64_t segments = map.bands;
  constexpr int64_t kInWarp = kSurveyedInTurn * kWarpSize;
  for (int64_t first = WarpInGrid() * kInWarp; first < segments; first += WarpsInGrid() * kInWarp) {
    uint32_t filled[kSurveyedInTurn];
    uint32_t count = 0;
#pragma unroll
    for (int i = 0; i < kSurveyedInTurn; ++i) {
      const int64_t segment = first + i * kWarpSize + LaneId();
      filled[i] = segment < segments && map.offsets[segment] != map.offsets[segment + 1] ? 1 : 0;
    }
#pragma unroll
    for (uint32_t& lanes : filled) {
      lanes = __ballot_sync(kAllLanes, lanes != 0);
      count += __popc(lanes);
    }
    uint32_t place =
        __shfl_sync(kAllLanes, LaneId() == 0 ? atomicAdd(&pass.counts->filled, count) : 0, 0);
#pragma unroll
    for (int i = 0; i < kSurveyedInTurn; ++i) {
      if ((filled[i] >> LaneId() & 1) != 0) {
        pass.filled[place + __popc(filled[i] & ((1U << LaneId()) - 1))] =
            static_cast<uint32_t>(first + i * kWarpSize + LaneId());
      }
      place += __popc(filled[i]);
    }
  }
}

__global__ void __launch_bounds__(kBlockSize) Survey(const __grid_constant__ CellPass pass) {
  if (pass.filled != nullptr) ListFilled(pass);
  if (pass.parts > 0) CutLong(pass);
}

}  // namespace

const void* SurveyKernel() { return reinterpret_cast<const void*>(&Survey); }

}  // namespace warpfold::cuda
