// The kernels that list the rows of each key's group, in the order in which they run.

#ifndef WARPFOLD_KERNELS_CUDA_CELLS_SORT_KEYS_H_
#define WARPFOLD_KERNELS_CUDA_CELLS_SORT_KEYS_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace warpfold::cuda {

// Rows, each beside its group.
struct LabelledRows {
  uint32_t* groups = nullptr;
  uint32_t* rows = nullptr;
};

// Its parameters are (core::KeySort, LabelledRows), and it loops over the rows.
const void* LabelRowsKernel();

// A stable sort by groups of so many bits. It may exchange the two lists.
cudaError_t SortRows(void* temp, size_t temp_bytes, LabelledRows& list, LabelledRows& spare,
                     int64_t count, int bits, cudaStream_t stream);

// Its parameters are (core::KeySort, const uint32_t* sorted_groups). A block takes this many
// offsets.
const void* FindOffsetsKernel();
inline constexpr int kOffsetsInBlock = 512;

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_CELLS_SORT_KEYS_H_
