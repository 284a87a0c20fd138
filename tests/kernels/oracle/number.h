// The element types as the tests read and write them. It shares no code with kernels/.

#ifndef WARPFOLD_TESTS_KERNELS_ORACLE_NUMBER_H_
#define WARPFOLD_TESTS_KERNELS_ORACLE_NUMBER_H_

#include <cmath>
#include <cstdint>
#include <limits>

#include "kernels/types/dtypes.h"

namespace warpfold::test {

// It holds every element of every type exactly.
using LongDouble = long double;  // NOLINT(google-runtime-float)
static_assert(std::numeric_limits<LongDouble>::digits >= 64);

// One element. If finite, it is exactly ±mantissa × 2^exponent.
struct Number {
  bool negative = false;
  uint64_t mantissa = 0;
  int exponent = 0;
  double rounded = 0;  // The nearest double, which is exact for all but 64-bit integers.

  bool finite() const { return std::isfinite(rounded); }
  bool nan() const { return std::isnan(rounded); }

  LongDouble exact() const {
    if (mantissa >> 53 == 0) return rounded;
    return static_cast<LongDouble>(mantissa) * (negative ? -1 : 1);
  }
};

// Translates between numbers and the bit patterns of one element type.
class Format {
 public:
  explicit Format(DType dtype);

  int bits() const { return bits_; }
  int bytes() const { return bits_ / 8; }
  bool is_float() const { return fraction_bits_ > 0; }
  bool is_unsigned() const { return is_unsigned_; }

  // Finite values have at most precision() significant bits, are multiples of 2^low(), and lie
  // within ±2^high().
  int precision() const;
  int low() const;
  int high() const;

  uint64_t mask() const { return ~uint64_t{0} >> (64 - bits_); }
  uint64_t sign_bit() const { return uint64_t{1} << (bits_ - 1); }
  uint64_t largest() const;  // The pattern of the largest finite value.

  Number Decode(uint64_t pattern) const;

  // These round toward zero and saturate; an unsigned type drops the sign. NaN and infinity become
  // the largest value of a type that lacks them.
  uint64_t Encode(bool negative, uint64_t mantissa, int exponent) const;
  uint64_t Encode(const Number& number) const;
  uint64_t Encode(double value) const;

  // The value with all mantissa bits set in [2^exponent, 2^(exponent + 1)).
  uint64_t AllOnes(int exponent) const { return Encode(false, ~uint64_t{0}, exponent - 63); }

  // Returns the pattern itself if the type has no negative values.
  uint64_t Negate(uint64_t pattern) const;

 private:
  Number DecodeFloat(uint64_t pattern) const;

  int bits_ = 8;
  int fraction_bits_ = 0;
  bool is_bool_;
  bool is_unsigned_ = false;
  bool has_infinity_ = false;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_KERNELS_ORACLE_NUMBER_H_
