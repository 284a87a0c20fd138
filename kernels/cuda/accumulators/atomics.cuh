// How many threads update one state. Only integers are updated atomically, so order cannot matter.

#ifndef WARPFOLD_KERNELS_CUDA_ACCUMULATORS_ATOMICS_CUH_
#define WARPFOLD_KERNELS_CUDA_ACCUMULATORS_ATOMICS_CUH_

#include <cstdint>

#include "kernels/exact/atomic.h"
#include "kernels/exact/words.h"
#include "kernels/reducers/layout.h"
#include "kernels/reducers/reducers.h"

namespace warpfold::cuda {

__device__ __forceinline__ core::AtomicWord* Atomic(core::Word* word) {
  return reinterpret_cast<core::AtomicWord*>(word);
}

// Access policies for core::LongSum and core/update.h.
struct GlobalAccess {
  // In a kernel that has a fence, atomicAdd() waits for the old value even if that goes unused.
  __device__ static void Add(core::Word* word, core::Word amount) {
    asm volatile("red.relaxed.gpu.global.add.u64 [%0], %1;"
                 :
                 : "l"(__cvta_generic_to_global(word)), "l"(amount));
  }
  __device__ static void Or(core::Word* word, uint32_t bits) {
    atomicOr(reinterpret_cast<uint32_t*>(word), bits);
  }

  // An extreme has two words, which older GPUs cannot swap at once, so a writer takes a lock:
  // arbiter[1]. Few ever want it, because arbiter[0] tells the rest that a greater key is coming.
  __device__ __noinline__ static void Offer(core::Extreme candidate, core::Words words,
                                            core::Words arbiter) {
    const core::Strided<volatile core::Word> best{words.first, words.stride};
    const volatile core::Word& greatest_key = arbiter[0];
    if (candidate.empty() || greatest_key > candidate.key) return;
    if (greatest_key < candidate.key) atomicMax(Atomic(&arbiter[0]), candidate.key);
    // The key is written last and read first. So a position read is never older than the key read,
    // and if it is newer, it belongs to a candidate that is better still.
    const auto wins = [&] {
      const core::Word key = best[0];
      if (key != candidate.key) return key < candidate.key;
      __threadfence();
      return candidate.earliness > best[1];
    };
    while (greatest_key <= candidate.key && wins()) {
      if (atomicCAS(Atomic(&arbiter[1]), 0, 1) != 0) continue;
      __threadfence();
      if (wins()) {
        best[1] = candidate.earliness;
        __threadfence();
        best[0] = candidate.key;
      }
      __threadfence();
      atomicExch(Atomic(&arbiter[1]), 0);
      return;
    }
  }
};

// For counters and sums only.
struct SharedAccess : GlobalAccess {
  // Shared memory adds 32 bits natively, but 64 only in a compare-and-swap loop. Whoever wraps the
  // low half carries into the high one, so the word is right once all have finished.
  __device__ static void Add(core::Word* word, core::Word amount) {
    __builtin_assume(__isShared(word));
    auto* const halves = reinterpret_cast<uint32_t*>(word);
    const auto low = static_cast<uint32_t>(amount);
    const uint32_t carry = atomicAdd(halves, low) + low < low ? 1 : 0;
    const uint32_t high = static_cast<uint32_t>(amount >> 32) + carry;
    if (high != 0) atomicAdd(halves + 1, high);
  }
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_ACCUMULATORS_ATOMICS_CUH_
