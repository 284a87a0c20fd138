// The kernel that takes many arrays, of mixed types, into one sum.

#ifndef WARPFOLD_KERNELS_CUDA_WHOLE_PIECES_H_
#define WARPFOLD_KERNELS_CUDA_WHOLE_PIECES_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "kernels/backend/work.h"

namespace warpfold::cuda {

// It travels in the kernel's parameters, so that it needs no copy and a graph can record it.
struct PieceList {
  // Before CUDA 12.1, parameters can take only 4 KiB.
  static constexpr int kMost = CUDART_VERSION >= 12010 ? core::PieceWork::kMostPieces : 128;

  int count = 0;
  core::Piece pieces[kMost];
};

// Its parameters are (LaunchWork, PieceList). The work has no chunk.
struct PieceKernel {
  const void* function;
  int shared_bytes;  // For each block.
  int tile_size;     // The elements that a warp takes at a time.
};

// For kSumAbs or kSumSquares, and for pieces that are all f64 or all narrower.
PieceKernel PieceKernelFor(bool squares, bool doubles);

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_WHOLE_PIECES_H_
