#include "kernels/cuda/cells/sort_keys.h"

#include <cub/device/device_radix_sort.cuh>
#include <utility>

#include "kernels/backend/cells.h"
#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/exact/element.h"

namespace warpfold::cuda {
namespace {

__global__ void LabelRows(const core::KeySort work, const LabelledRows list) {
  ForEachInGrid(0, work.rows, [&](int64_t row) {
    const int64_t key = core::LoadInteger(work.dtype, work.keys, row);

    if ((key < 0 || key >= work.groups) && work.bad != nullptr) work.bad->Note(row);
    list.groups[row] = work.GroupOf(key, row);
    list.rows[row] = static_cast<uint32_t>(row);
  });
}

// As core::LowerBound(), but the lanes of a warp try 32 places at a time.
__device__ int64_t WarpLowerBound(const uint32_t* values, int64_t count, uint64_t x) {
  int64_t first = 0;
  while (count > 0) {
    const int64_t step = count / kWarpSize + 1;
    const int64_t place = (LaneId() + 1) * step - 1;
    const int64_t passed =
        step * __popc(__ballot_sync(kAllLanes, place < count && values[first + place] < x));
    first += passed;
    count = core::Least(step - 1, count - passed);
  }
  return first;
}

// Each block first finds the rows of all its groups, which leaves its threads a short search.
__global__ void FindOffsets(const core::KeySort work, const uint32_t* groups) {
  __shared__ int64_t bounds[2];
  const int64_t first = int64_t{blockIdx.x} * kOffsetsInBlock;
  if (WarpInBlock() < 2) {
    const int64_t bound =
        WarpLowerBound(groups, work.rows, first + WarpInBlock() * kOffsetsInBlock);
    if (LaneId() == 0) bounds[WarpInBlock()] = bound;
  }
  __syncthreads();
  const int64_t end = core::Least(first + kOffsetsInBlock, work.groups + 1);
  for (int64_t group = first + threadIdx.x; group < end; group += blockDim.x) {
    work.offsets[group] = bounds[0] + core::LowerBound(groups + bounds[0], bounds[1] - bounds[0],
                                                       static_cast<uint32_t>(group));
  }
}

}  // namespace

const void* LabelRowsKernel() { return reinterpret_cast<const void*>(&LabelRows); }
const void* FindOffsetsKernel() { return reinterpret_cast<const void*>(&FindOffsets); }

cudaError_t SortRows(void* temp, size_t temp_bytes, LabelledRows& list, LabelledRows& spare,
                     int64_t count, int bits, cudaStream_t stream) {
  cub::DoubleBuffer<uint32_t> groups(list.groups, spare.groups);
  cub::DoubleBuffer<uint32_t> rows(list.rows, spare.rows);
  const cudaError_t error = cub::DeviceRadixSort::SortPairs(
      temp, temp_bytes, groups, rows, static_cast<int>(count), 0, bits, stream);
  if (groups.Current() != list.groups) std::swap(list.groups, spare.groups);
  if (rows.Current() != list.rows) std::swap(list.rows, spare.rows);
  return error;
}

}  // namespace warpfold::cuda
