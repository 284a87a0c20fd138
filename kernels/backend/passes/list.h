// What a back end sorts.

#ifndef WARPFOLD_KERNELS_BACKEND_PASSES_LIST_H_
#define WARPFOLD_KERNELS_BACKEND_PASSES_LIST_H_

#include <cstddef>
#include <cstdint>

#include "kernels/exact/portable.h"

namespace warpfold::core {

// Indices of elements, or any other words, each with a key to sort it by.
struct List {
  uint64_t* keys = nullptr;
  uint64_t* indices = nullptr;
  int64_t count = 0;
};

struct SortWork {
  // What a back end may ask for besides the two lists.
  static int64_t TempBytes(int64_t count) { return SaturatingSum(count, 2 << 20); }

  List list;
  List spare;  // With as much room.
  std::byte* temp = nullptr;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_PASSES_LIST_H_
