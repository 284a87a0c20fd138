#include "client/formats/printing.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "fmt/compile.h"
#include "fmt/core.h"

namespace warpfold::formats {
namespace {

// The length of the UTF-8 character that starts `text`, or 0 if it is invalid or unsafe to show.
size_t SafeLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= ' ' && lead != 0x7f ? 1 : 0;
  const size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7f >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  // The least code of each length rules out overlong forms, and the C1 controls.
  const char32_t least = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  const bool valid = code >= least && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  const bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return valid && !reorders ? length : 0;
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string printable;
  while (!text.empty()) {
    const size_t length = SafeLength(text);
    printable += length > 0 ? std::string(text.substr(0, length))
                            : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return printable;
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

}  // namespace warpfold::formats
