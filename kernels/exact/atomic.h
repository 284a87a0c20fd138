// Updates of a word that many threads share, on the host or in the GPU's global memory.

#ifndef WARPFOLD_KERNELS_EXACT_ATOMIC_H_
#define WARPFOLD_KERNELS_EXACT_ATOMIC_H_

#include <cstdint>

#include "kernels/exact/portable.h"

namespace warpfold::core {

#ifdef __CUDACC__
// The type that CUDA's 64-bit atomics are declared with.
using AtomicWord = unsigned long long;  // NOLINT(google-runtime-int)
#endif

// Returns what the word held before.
WARPFOLD_INLINE uint64_t FetchAdd(uint64_t* word, uint64_t amount) {
#ifdef __CUDA_ARCH__
  return atomicAdd(reinterpret_cast<AtomicWord*>(word), amount);
#else
  return __atomic_fetch_add(word, amount, __ATOMIC_RELAXED);
#endif
}

// How a LongSum that many threads share takes finite terms.
struct Shared {
  WARPFOLD_INLINE static void Add(uint64_t* word, uint64_t amount) { FetchAdd(word, amount); }
};

// Differs between neighbouring threads on the GPU.
WARPFOLD_INLINE int64_t ThreadNumber() {
#ifdef __CUDA_ARCH__
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
#else
  return 0;
#endif
}

WARPFOLD_INLINE void RaiseTo(uint64_t* word, uint64_t least) {
#ifdef __CUDA_ARCH__
  if (least > *static_cast<volatile uint64_t*>(word)) {
    atomicMax(reinterpret_cast<AtomicWord*>(word), least);
  }
#else
  uint64_t seen = __atomic_load_n(word, __ATOMIC_RELAXED);
  while (least > seen && !__atomic_compare_exchange_n(word, &seen, least, true, __ATOMIC_RELAXED,
                                                      __ATOMIC_RELAXED)) {
  }
#endif
}

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_EXACT_ATOMIC_H_
