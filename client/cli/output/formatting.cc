#include "client/cli/output/formatting.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <type_traits>
#include <variant>

#include "client/formats/io/printing.h"
#include "fmt/compile.h"
#include "fmt/core.h"

namespace warpfold::cli {
namespace {

template <typename T>
std::string FormatNumber(T number) {
  std::array<char, 32> digits;  // Room for any double or 64-bit integer.
  return {digits.data(), fmt::format_to(digits.data(), FMT_COMPILE("{}"), number)};
}

}  // namespace

Cell CellOf(const Result& result, size_t index) {
  if (const std::span<const float> floats = result.values<float>();
      !floats.empty() && !result.is_null(index)) {
    return NarrowFloat{floats[index], result.dtype()};
  }
  return std::visit([](auto held) { return Cell(held); }, result.value(index));
}

std::string FormatValue(const Cell& value) {
  return std::visit(
      []<typename T>(const T& held) -> std::string {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return "null";
        } else if constexpr (std::is_same_v<T, double> || std::is_same_v<T, NarrowFloat>) {
          std::string text;
          formats::AppendCell(text, held);
          return text;
        } else if constexpr (std::is_same_v<T, std::string>) {
          return Printable(held);
        } else {
          return FormatNumber(held);
        }
      },
      value);
}

std::string FormatBriefly(const Cell& value) {
  if (const auto* narrow = std::get_if<NarrowFloat>(&value)) {
    return FormatBriefly(formats::ShortestDecimal(*narrow));
  }
  const double* number = std::get_if<double>(&value);
  if (number == nullptr || !std::isfinite(*number)) return FormatValue(value);
  // These take no more room in full than with an exponent.
  if (std::abs(*number) >= 1e3 && std::abs(*number) < 1e7) return fmt::format("{:.1f}", *number);
  std::string text = fmt::format("{:.4g}", *number);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

std::string FormatBytes(int64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto size = static_cast<double>(bytes);
  size_t unit = 0;
  while (size >= 1024) {
    size /= 1024;
    ++unit;
  }
  return fmt::format("{:.{}f} {}", size, unit == 0 ? 0 : 1, kUnits[unit]);
}

std::string FormatDuration(double seconds) {
  const auto whole = static_cast<int64_t>(std::min(std::ceil(seconds), 1e15));
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m {:02}s", whole / 60, whole % 60);
  return fmt::format("{}h {:02}m", whole / 3600, whole / 60 % 60);
}

std::string Grouped(int64_t count) {
  std::string digits = std::to_string(count);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string Counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", Grouped(count), noun, count == 1 ? "" : "s");
}

std::string ListFields(const Fields& fields) {
  size_t width = 0;
  for (const auto& [name, value] : fields) width = std::max(width, name.size());
  std::string list;
  for (const auto& [name, value] : fields) list += fmt::format("{:{}}  {}\n", name, width, value);
  return list;
}

}  // namespace warpfold::cli
