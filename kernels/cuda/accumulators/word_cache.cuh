// A block's cache, in shared memory, of its additions to the words of a table.
//
// A word has one slot that it may use, and the first word to ask for a slot keeps it. The others go
// to global memory. So the words that a few groups really use all fit, whatever the scale of the
// data, and among many groups the popular ones are the likeliest to come first.

#ifndef WARPFOLD_KERNELS_CUDA_ACCUMULATORS_WORD_CACHE_CUH_
#define WARPFOLD_KERNELS_CUDA_ACCUMULATORS_WORD_CACHE_CUH_

#include <cstdint>

#include "kernels/cuda/accumulators/atomics.cuh"
#include "kernels/cuda/runtime/kernels.h"
#include "kernels/reducers/layout.h"

namespace warpfold::cuda {

// It takes the block's dynamic shared memory: kCacheSlotBytes for each of 2^bits slots. The whole
// block must construct and flush it together.
class WordCache {
 public:
  __device__ __forceinline__ WordCache(core::Word* table, int bits) : table_(table), bits_(bits) {
    for (uint32_t slot = threadIdx.x; slot <= mask(); slot += blockDim.x) {
      amounts()[slot] = 0;
      owners()[slot] = 0;
    }
    __syncthreads();
  }

  __device__ __forceinline__ void Add(uint64_t index, core::Word amount) const {
    const auto page = static_cast<uint32_t>(index >> bits_);
    const uint32_t slot = (static_cast<uint32_t>(index) + kSkew * page) & mask();
    // An owner is written once, so a stale zero only costs the swap.
    uint32_t owner = *static_cast<volatile uint32_t*>(owners() + slot);
    if (owner == 0) owner = atomicCAS(owners() + slot, 0, page + 1);
    if (owner == 0 || owner == page + 1) {
      SharedAccess::Add(amounts() + slot, amount);
    } else {
      GlobalAccess::Add(table_ + index, amount);
    }
  }

  // Each thread empties the slots that it will clear for the next cache.
  __device__ __forceinline__ void Flush() const {
    __syncthreads();
    for (uint32_t slot = threadIdx.x; slot <= mask(); slot += blockDim.x) {
      if (amounts()[slot] == 0) continue;
      const uint32_t page = owners()[slot] - 1;
      const uint64_t index = uint64_t{page} << bits_ | ((slot - kSkew * page) & mask());
      GlobalAccess::Add(table_ + index, amounts()[slot]);
    }
  }

 private:
  // A table's planes often lie a power of two apart. This keeps them off each other's slots.
  static constexpr uint32_t kSkew = 513;

  __device__ __forceinline__ uint32_t mask() const { return (1U << bits_) - 1; }

  __device__ __forceinline__ static core::Word* amounts() {
    extern __shared__ core::Word cached_amounts[];
    return cached_amounts;
  }

  // For each slot, one more than the page of its word, where a page has a word for every slot.
  __device__ __forceinline__ uint32_t* owners() const {
    return reinterpret_cast<uint32_t*>(amounts() + (1U << bits_));
  }

  core::Word* table_;
  int bits_;
};

// Adds to one sum of a planar table, through the cache. Atomics are what that costs, so an addition
// may put kSpareBits more than a digit into a limb, where this saves touching the next.
template <int kSpareBits>
struct CachedSum {
  const WordCache& cache;
  const core::Table& table;
  int64_t entry;
  core::Slot slot;

  __device__ __forceinline__ void Add(double x) const {
    if (x == 0) return;
    const core::Parts parts = core::Decompose(x);
    const int zeros = __ffsll(static_cast<int64_t>(parts.mantissa)) - 1;
    uint64_t rest = parts.mantissa >> zeros;
    const auto place = static_cast<uint32_t>(parts.exponent + zeros - slot.low);
    uint64_t index = (slot.offset + 1 + place / core::kDigitBits) * table.entries() + entry;
#pragma unroll 1
    for (int shift = place % core::kDigitBits;; shift = 0, index += table.entries()) {
      const bool last = rest >> (core::kDigitBits + kSpareBits - shift) == 0;
      const core::Word digit = last ? rest << shift : rest << shift & core::kDigitMask;
      cache.Add(index, parts.negative ? 0 - digit : digit);
      if (last) break;
      rest >>= core::kDigitBits - shift;
    }
  }

  template <int kScale>
  __device__ __forceinline__ void AddProduct(double x, double y) const {
    const core::Split product = core::TwoProduct(kScale * x, y);
    const double size = fabs(product.rounded);
    if (size < core::kSummableBound && size >= core::kExactProductFloor) {
#pragma unroll 1
      for (int i = 0; i < 2; ++i) Add(i == 0 ? product.rounded : product.error);
    } else if (x != 0 && y != 0) {
      core::LongSum<GlobalAccess>(table[entry], slot).AddProduct<kScale>(x, y);
    }
  }
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_ACCUMULATORS_WORD_CACHE_CUH_
