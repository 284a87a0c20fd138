#include "client/formats/token.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

#include "absl/strings/ascii.h"
#include "fast_float/fast_float.h"

namespace warpfold::formats {
namespace {

Token NoNumber(std::string_view text) { return {IsMissing(text) ? Token::kMissing : Token::kWord}; }

// In UTF-8 or Latin-1. Cutting another character in two does no harm, as it is part of a word.
std::string_view WithoutNoBreakSpaces(std::string_view text) {
  constexpr std::string_view kBytes = "\xc2\xa0 ";
  if (text.find('\xa0') == std::string_view::npos) return text;
  text.remove_prefix(std::min(text.find_first_not_of(kBytes), text.size()));
  return text.substr(0, text.find_last_not_of(kBytes) + 1);
}

}  // namespace

double Token::ToDouble() const {
  if (kind == kNatural) return static_cast<double>(bits);
  if (kind == kNegative) return -static_cast<double>(bits);
  return is_number() ? std::bit_cast<double>(bits) : std::numeric_limits<double>::quiet_NaN();
}

Token ParseToken(std::string_view text) {
  if (!text.empty() && ((text.front() | text.back()) & 0x80) != 0)
    text = WithoutNoBreakSpaces(text);
  if (text.empty()) return {};
  const bool negative = text[0] == '-';
  const char* const begin = text.data() + (negative || text[0] == '+' ? 1 : 0);
  const char* const end = text.data() + text.size();
  if (begin == end || *begin == '-') return NoNumber(text);

  Token token = {negative ? Token::kNegative : Token::kNatural};
  const auto [after_digits, error] = std::from_chars(begin, end, token.bits);
  const bool whole = after_digits == end;
  if (whole && error == std::errc() && (!negative || token.bits <= uint64_t{1} << 63)) return token;

  if (!whole && (*after_digits == '.' || *after_digits == ',')) token.mark = *after_digits;
  double value = 0;
  const fast_float::parse_options options(fast_float::chars_format::general,
                                          token.mark == ',' ? ',' : '.');
  // Its versions differ in whether they call overflow and underflow errors, but not in the value.
  if (fast_float::from_chars_advanced(begin, end, value, options).ptr != end || std::isnan(value) ||
      (std::isinf(value) && !absl::ascii_isalpha(*begin))) {
    return NoNumber(text);
  }
  token.kind = whole ? Token::kHuge : Token::kFloat;
  token.bits = std::bit_cast<uint64_t>(negative ? -value : value);
  token.doubtful = token.mark != 0 && end - after_digits == 4 && after_digits != begin &&
                   after_digits - begin <= 3 && *begin != '0' &&
                   std::all_of(after_digits + 1, end, absl::ascii_isdigit);
  return token;
}

bool IsMissing(std::string_view text) {
  // Not in any case: Na is sodium, and Nan a name.
  constexpr auto kSpellings = std::to_array<std::string_view>(
      {"", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "NAN", "-nan"});
  return text.size() <= 4 && std::ranges::find(kSpellings, text) != kSpellings.end();
}

}  // namespace warpfold::formats
