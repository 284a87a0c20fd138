// The kernel that selects the order statistics of cells, with a block for each.

#ifndef WARPFOLD_KERNELS_CUDA_CELLS_RANKING_H_
#define WARPFOLD_KERNELS_CUDA_CELLS_RANKING_H_

#include <cstdint>

#include "kernels/backend/cells.h"
#include "kernels/cuda/cells/cell_map.h"

namespace warpfold::cuda {

struct Ranking {
  static Ranking For(const core::CellRanks& work);

  // For the members that are left, and a counter for each digit.
  int shared_bytes() const {
    return (int{sizeof(uint32_t)} << digit_bits) + room * int{sizeof(uint64_t) + sizeof(uint32_t)};
  }

  core::CellRanks work;
  CellMap map;
  int threads = 0;
  int digit_bits = 0;
  int room = 0;  // For the members that are left when a selection stops narrowing.

  // What makes a radix key of an element's bits, for any type of its width.
  uint64_t sign = 0;
  uint64_t greatest_size = 0;  // Of the other bits, unless it is NaN.
  uint64_t flip_if_clear = 0;
  uint64_t flip_if_set = 0;
};

// For elements of 2, 4 or 8 bytes. Its parameter is a Ranking.
const void* RankCellsKernel(int bytes);

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_CELLS_RANKING_H_
