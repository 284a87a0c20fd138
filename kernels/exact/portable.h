// What lets one piece of numeric code compile for the host and for the device.

#ifndef WARPFOLD_KERNELS_EXACT_PORTABLE_H_
#define WARPFOLD_KERNELS_EXACT_PORTABLE_H_

#include <cstdint>
#include <cstring>
#include "kernels/types/sizes.h"

// cmake/Toolchain.cmake refuses these flags by name. This catches those that come another way.
#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || (defined(__GCC_IEC_559) && __GCC_IEC_559 == 0)
#error "Warpfold's exact sums need IEEE 754 arithmetic: build without -ffast-math and its parts"
#endif
#if defined(__FLT_EVAL_METHOD__) && (__FLT_EVAL_METHOD__ < 0 || __FLT_EVAL_METHOD__ == 2)
#error "Warpfold's exact sums need IEEE 754 arithmetic: build with -mfpmath=sse, not the x87 unit"
#endif

#ifdef __CUDACC__
#define WARPFOLD_INLINE __host__ __device__ __forceinline__
#define WARPFOLD_NOINLINE __host__ __device__ inline __attribute__((noinline))
#else
#define WARPFOLD_INLINE inline __attribute__((always_inline))
#define WARPFOLD_NOINLINE inline
#endif

#ifdef __CUDA_ARCH__
#define WARPFOLD_UNROLL _Pragma("unroll")
#define WARPFOLD_NO_UNROLL _Pragma("unroll 1")
#else
#define WARPFOLD_UNROLL
#define WARPFOLD_NO_UNROLL
#endif

namespace warpfold::core {

inline constexpr uint64_t kSignBit = uint64_t{1} << 63;
inline constexpr uint64_t kInfinityBits = 0x7ff0000000000000;
inline constexpr uint64_t kNanBits = 0x7ff8000000000000;  // The one NaN that results hold.

template <class To, class From>
WARPFOLD_INLINE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// The value whose bits are the lowest of `bits`.
template <class To>
WARPFOLD_INLINE To FromLowBits(uint64_t bits) {
  if constexpr (sizeof(To) == 8) {
    return BitCast<To>(bits);
  } else if constexpr (sizeof(To) == 4) {
    return BitCast<To>(static_cast<uint32_t>(bits));
  } else {
    return static_cast<To>(bits);
  }
}

WARPFOLD_INLINE uint64_t ToBits(double x) { return BitCast<uint64_t>(x); }
WARPFOLD_INLINE double FromBits(uint64_t bits) { return BitCast<double>(bits); }

// 2^exponent, for an exponent in [-1022, 1023].
WARPFOLD_INLINE double PowerOfTwo(int exponent) {
  return FromBits(static_cast<uint64_t>(exponent + 1023) << 52);
}

// The number of bits up to the highest one set, for x > 0.
WARPFOLD_INLINE int BitWidth(uint64_t x) {
#ifdef __CUDA_ARCH__
  return 64 - __clzll(static_cast<int64_t>(x));
#else
  return 64 - __builtin_clzll(x);
#endif
}

template <class T>
WARPFOLD_INLINE constexpr T Least(T x, T y) {
  return y < x ? y : x;
}

template <class T>
WARPFOLD_INLINE constexpr T Greatest(T x, T y) {
  return x < y ? y : x;
}

// The index of the first of `count` ascending values that is not below x.
template <class T>
WARPFOLD_INLINE int64_t LowerBound(const T* values, int64_t count, T x) {
  int64_t first = 0;
  while (count > 0) {
    const int64_t half = count / 2;
    const bool below = values[first + half] < x;
    first += below ? half + 1 : 0;
    count = below ? count - half - 1 : half;
  }
  return first;
}

// For x >= 0 and y > 0.
template <class T>
WARPFOLD_INLINE constexpr T CeilDiv(T x, T y) {
  return x / y + (x % y != 0 ? 1 : 0);
}

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_EXACT_PORTABLE_H_
