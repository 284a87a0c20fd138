// Cuts the long segments into parts. A long segment holds a row that is a multiple of a part's
// length, so only those rows are searched for, however many segments there are.

#include <cstdint>

#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/cells/pass.h"

namespace warpfold::cuda {
namespace {

__global__ void Cut(const __grid_constant__ CellPass pass) {
  const CellMap& map = pass.map;
  const int64_t length = pass.part_members;
  ForEachInGrid(0, core::CeilDiv<int64_t>(map.members, length), [&](int64_t i) {
    const int64_t row = i * length;
    const auto segment =
        static_cast<uint32_t>(core::LowerBound(map.offsets + 1, map.bands, row + 1));
    if (segment == map.bands) return;
    const Band band = map.BandAt(segment);
    // The first such row speaks for the segment.
    if (band.end - band.begin <= length || row < band.begin || row - length >= band.begin) return;
    const uint32_t parts = core::CeilDiv(band.end - band.begin, pass.part_members);
    const uint32_t first = atomicAdd(&pass.counts->parts, parts);
    pass.cut_segments[atomicAdd(&pass.counts->cut_segments, 1)] = {segment, first};
    for (uint32_t part = 0; part < parts; ++part)
      pass.segment_parts[first + part] = {segment, part};
  });
}

}  // namespace

const void* CutSegmentsKernel() { return reinterpret_cast<const void*>(&Cut); }

}  // namespace warpfold::cuda
