#include "tests/kernels/oracle/number.h"

#include <algorithm>
#include <bit>
#include <limits>

namespace warpfold::test {
namespace {

int Width(uint64_t value) { return static_cast<int>(std::bit_width(value)); }

// The caller rules out overflow.
uint64_t Shift(uint64_t value, int left) {
  if (left <= -64) return 0;
  return left >= 0 ? value << left : value >> -left;
}

}  // namespace

Format::Format(DType dtype)
    : bits_(8 * core::Info(dtype).bytes),
      is_bool_(dtype == DType::kBool),
      is_unsigned_(core::Info(dtype).name.starts_with('u')) {
  if (dtype == DType::kF8E4M3) fraction_bits_ = 3;
  if (dtype == DType::kF8E5M2) fraction_bits_ = 2;
  if (dtype == DType::kF16) fraction_bits_ = 10;
  if (dtype == DType::kBF16) fraction_bits_ = 7;
  if (dtype == DType::kF32) fraction_bits_ = 23;
  if (dtype == DType::kF64) fraction_bits_ = 52;
  has_infinity_ = is_float() && dtype != DType::kF8E4M3;
}

int Format::precision() const { return is_float() ? fraction_bits_ + 1 : Width(largest()); }

int Format::low() const {
  if (!is_float()) return 0;
  const int bias = (1 << (bits_ - fraction_bits_ - 2)) - 1;
  return 1 - bias - fraction_bits_;
}

int Format::high() const {
  if (!is_float()) return precision();
  return low() + static_cast<int>(largest() >> fraction_bits_) + fraction_bits_;
}

uint64_t Format::largest() const {
  if (is_bool_) return 1;
  if (is_unsigned_) return mask();
  if (!is_float()) return sign_bit() - 1;
  return sign_bit() - 1 - (has_infinity_ ? uint64_t{1} << fraction_bits_ : 1);
}

Number Format::Decode(uint64_t pattern) const {
  if (is_float()) return DecodeFloat(pattern);
  if (is_bool_) pattern = pattern != 0 ? 1 : 0;
  const bool negative = !is_unsigned_ && pattern >= sign_bit();
  const uint64_t mantissa = negative ? Negate(pattern) : pattern;
  const auto magnitude = static_cast<double>(mantissa);
  return {.negative = negative, .mantissa = mantissa, .rounded = negative ? -magnitude : magnitude};
}

Number Format::DecodeFloat(uint64_t pattern) const {
  Number number{.negative = pattern >= sign_bit()};
  const uint64_t magnitude = pattern & ~sign_bit();
  if (magnitude > largest()) {
    const bool infinite = has_infinity_ && magnitude == largest() + 1;
    number.rounded = infinite ? HUGE_VAL : std::numeric_limits<double>::quiet_NaN();
  } else {
    const uint64_t hidden_bit = uint64_t{1} << fraction_bits_;
    const int field = static_cast<int>(magnitude >> fraction_bits_);
    number.mantissa = (magnitude & (hidden_bit - 1)) | (field > 0 ? hidden_bit : 0);
    number.exponent = low() + std::max(field - 1, 0);
    number.rounded = std::ldexp(static_cast<double>(number.mantissa), number.exponent);
  }
  if (number.negative) number.rounded = -number.rounded;
  return number;
}

uint64_t Format::Encode(bool negative, uint64_t mantissa, int exponent) const {
  const int top = exponent + Width(mantissa);
  uint64_t magnitude = 0;
  if (mantissa != 0 && top > high()) {
    magnitude = largest();
  } else if (mantissa != 0) {
    // The hidden bit of a normal float carries into the exponent field.
    const int unit = std::max(top - precision(), low());
    const auto field = static_cast<uint64_t>(unit - low());
    magnitude = std::min((field << fraction_bits_) + Shift(mantissa, exponent - unit), largest());
  }
  return negative ? Negate(magnitude) : magnitude;
}

uint64_t Format::Encode(const Number& number) const {
  if (number.finite()) return Encode(number.negative, number.mantissa, number.exponent);
  uint64_t magnitude = largest();
  if (number.nan() && is_float()) magnitude = sign_bit() - 1;
  if (!number.nan() && has_infinity_) magnitude = largest() + 1;
  return number.negative ? Negate(magnitude) : magnitude;
}

uint64_t Format::Encode(double value) const {
  static const Format f64(DType::kF64);
  return Encode(f64.Decode(std::bit_cast<uint64_t>(value)));
}

uint64_t Format::Negate(uint64_t pattern) const {
  if (is_bool_ || is_unsigned_) return pattern;
  return is_float() ? pattern ^ sign_bit() : (0 - pattern) & mask();
}

}  // namespace warpfold::test
