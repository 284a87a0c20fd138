// Arithmetic on sizes, which cannot overflow.

#ifndef WARPFOLD_KERNELS_TYPES_SIZES_H_
#define WARPFOLD_KERNELS_TYPES_SIZES_H_

#include <cstdint>
#include <numeric>
#include <span>

namespace warpfold::core {

// These stick at INT64_MAX, which no limit allows.
inline int64_t SaturatingProduct(int64_t x, int64_t y) {
  int64_t product = 0;
  return __builtin_mul_overflow(x, y, &product) ? INT64_MAX : product;
}
inline int64_t SaturatingSum(int64_t x, int64_t y) { return x > INT64_MAX - y ? INT64_MAX : x + y; }

inline int64_t Product(std::span<const int64_t> extents) {
  return std::accumulate(extents.begin(), extents.end(), int64_t{1}, SaturatingProduct);
}

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_TYPES_SIZES_H_
