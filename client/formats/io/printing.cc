#include "client/formats/io/printing.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string_view>
#include <type_traits>

#include "fmt/compile.h"
#include "fmt/core.h"
#include "kernels/types/dtypes.h"

namespace warpfold::formats {
namespace {

// With that many digits after the point, or with the fewest that identify it.
template <typename T, typename... Precision>
double AsDecimal(T value, Precision... precision) {
  std::array<char, 32> text;
  const char* end = std::to_chars(text.data(), text.data() + text.size(), value,
                                  std::chars_format::scientific, precision...)
                        .ptr;
  double decimal = 0;
  std::from_chars(text.data(), end, decimal);
  return decimal;
}

// For a positive, finite value of bf16 or f16, which the standard library cannot print.
double ShortestOfHalf(double value, DType dtype) {
  const int fraction_bits = dtype == DType::kF16 ? 10 : 7;
  const auto spacing_at = [&](double x) {
    return std::ldexp(1.0, std::max(std::ilogb(x) - fraction_bits, core::Info(dtype).range.low));
  };
  // What lies between these rounds to `value`. They do so themselves if its last bit is 0.
  const double low = value - spacing_at(std::nextafter(value, 0.0)) / 2;
  const double high = value + spacing_at(value) / 2;
  const bool even = std::fmod(value / spacing_at(value), 2) == 0;
  for (int precision = 0;; ++precision) {
    // A power of two has more room above than below. So where the nearest decimal is too low, the
    // one nearest to the middle of that room may serve.
    for (const double aim : {value, (low + high) / 2}) {
      const double decimal = AsDecimal(aim, precision);
      if (even ? low <= decimal && decimal <= high : low < decimal && decimal < high)
        return decimal;
    }
  }
}

}  // namespace

double ShortestDecimal(NarrowFloat number) {
  const auto [value, dtype] = number;
  if (!std::isfinite(value) || value == 0) return value;
  if (dtype == DType::kF32) return AsDecimal(value);
  return std::copysign(ShortestOfHalf(std::abs(value), dtype), value);
}

void AppendFloat(std::string& text, double value) {
  if (!std::isfinite(value)) {
    text += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
    return;
  }
  std::array<char, 32> digits;
  const std::string_view number(digits.data(),
                                fmt::format_to(digits.data(), FMT_COMPILE("{}"), value));
  text += number;
  if (std::ranges::none_of(number, [](char c) { return c == '.' || c == 'e'; })) text += ".0";
}

void AppendCell(std::string& text, const Cell& cell) {
  std::visit(
      [&]<typename T>(const T& value) {
        if constexpr (std::is_same_v<T, std::string>) {
          text += value;
        } else if constexpr (std::is_same_v<T, double>) {
          AppendFloat(text, value);
        } else if constexpr (std::is_same_v<T, NarrowFloat>) {
          AppendFloat(text, ShortestDecimal(value));
        } else if constexpr (std::is_integral_v<T>) {
          text += std::to_string(+value);
        }
      },
      cell);
}

}  // namespace warpfold::formats
