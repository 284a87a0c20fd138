#include <cub/device/device_radix_sort.cuh>
#include <utility>

#include "kernels/cuda/order/kernels.h"

namespace warpfold::cuda {

cudaError_t SortList(core::SortWork& work, int bits, cudaStream_t stream) {
  cub::DoubleBuffer<uint64_t> keys(work.list.keys, work.spare.keys);
  cub::DoubleBuffer<uint64_t> indices(work.list.indices, work.spare.indices);
  size_t temp_bytes = core::SortWork::TempBytes(work.list.count);
  const cudaError_t error = cub::DeviceRadixSort::SortPairs(work.temp, temp_bytes, keys, indices,
                                                            work.list.count, 0, bits, stream);
  if (keys.Current() != work.list.keys) std::swap(work.list.keys, work.spare.keys);
  if (indices.Current() != work.list.indices) std::swap(work.list.indices, work.spare.indices);
  return error;
}

}  // namespace warpfold::cuda
