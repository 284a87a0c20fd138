// 64-bit integers as reducers see them, and a thread's exact accumulator for them.

#ifndef WARPFOLD_KERNELS_CUDA_ACCUMULATORS_INTEGER_SUM_CUH_
#define WARPFOLD_KERNELS_CUDA_ACCUMULATORS_INTEGER_SUM_CUH_

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/exact/error_free.h"
#include "kernels/exact/long_sum.h"

namespace warpfold::cuda {

// An i64, with those methods of core::Real that the reducers of one array use.
struct Integer {
  int64_t x;
  bool negated = false;  // For sums only. The least integer has no opposite of its own type.

  __host__ __device__ bool IsNan() const { return false; }
  __host__ __device__ bool IsFinite() const { return true; }
  __host__ __device__ uint64_t Order() const { return static_cast<uint64_t>(x) ^ core::kSignBit; }
  __host__ __device__ Integer NegatedIf(bool negate) const { return {x, negate}; }

  template <class Sink>
  WARPFOLD_INLINE void AddTo(Sink& sink) const {
    sink.Add(x, negated);
  }
  // With one array, the other factor is this one.
  template <int kScale, class Sink>
  WARPFOLD_INLINE void AddProductTo(Integer /*other*/, Sink& sink) const {
    static_assert(kScale == 1);
    sink.AddSquare(x);
  }
};

// Sums integers or their squares, with the members that the bins have. It has room for all the
// elements that a warp can take.
class IntegerSum {
 public:
  static constexpr int kSharedBytes = 0;

  __device__ IntegerSum(WarpTotal total, std::byte* /*shared*/) : total_(total) {}

  __device__ const WarpTotal& total() const { return total_; }

  __device__ __forceinline__ void Add(int64_t x, bool negated) {
    const auto low = static_cast<int64_t>(x & core::kDigitMask);
    const int64_t high = x >> core::kDigitBits;
    limbs_[0] += negated ? -low : low;
    limbs_[1] += negated ? -high : high;
  }

  __device__ __forceinline__ void AddSquare(int64_t x) {
    const uint64_t size = x < 0 ? 0 - static_cast<uint64_t>(x) : static_cast<uint64_t>(x);
    const __uint128_t square = static_cast<__uint128_t>(size) * size;
#pragma unroll
    for (int i = 0; i < kLimbs; ++i) {
      limbs_[i] += static_cast<uint32_t>(square >> i * core::kDigitBits);
    }
  }

  __device__ void MakeRoom() {}

  // Only once, at the end.
  __device__ __forceinline__ void Drain() {
#pragma unroll
    for (int i = 0; i < kLimbs; ++i) {
      const int64_t sum = TeamSum(limbs_[i]);
      if (LaneId() == 0) {
        total_.sum().Add(
            core::Parts{sum < 0, static_cast<uint64_t>(llabs(sum)), i * core::kDigitBits});
      }
    }
  }

 private:
  static constexpr int kLimbs = 4;
  static_assert(kMaxWarpShare < int64_t{1} << (63 - core::kDigitBits));

  WarpTotal total_;
  // As in a long sum, limb i is worth 2^(32 i), and an addition puts at most a digit into each.
  int64_t limbs_[kLimbs] = {};
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_ACCUMULATORS_INTEGER_SUM_CUH_
