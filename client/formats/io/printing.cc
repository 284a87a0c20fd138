#include "client/formats/io/printing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <type_traits>

#include "fmt/compile.h"
#include "fmt/core.h"

namespace warpfold::formats {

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
        } else if constexpr (std::is_integral_v<T>) {
          text += std::to_string(+value);
        }
      },
      cell);
}

}  // namespace warpfold::formats
