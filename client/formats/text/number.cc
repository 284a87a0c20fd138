#include "client/formats/text/number.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>

#include "fast_float/fast_float.h"

namespace warpfold::formats {
namespace {

constexpr Number kNoNumber = {0, Number::kWord};
constexpr std::string_view kDigits = "0123456789";

Number ParseWord(std::string_view text) {
  // Not in any case: Na is sodium, and Nan a name.
  constexpr auto kMissing = std::to_array<std::string_view>(
      {"NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "NAN", "-nan"});
  if (text == "True" || text == "TRUE" || text == "true") return {1, Number::kBool};
  if (text == "False" || text == "FALSE" || text == "false") return {0, Number::kBool};
  return std::ranges::count(kMissing, text) > 0 ? Number() : kNoNumber;
}

// `digits` are the first one to three, and `rest` may be groups of three and then decimals.
Number ParseGroups(std::string digits, std::string_view rest, bool negative) {
  constexpr auto kSeparators =
      std::to_array<std::string_view>({",", ".", " ", "'", "\u00a0", "\u202f", "\u2009", "\u2019"});
  const std::string_view separator = rest.substr(0, rest.find_first_of(kDigits));
  if (std::ranges::count(kSeparators, separator) == 0) return kNoNumber;
  // Four groups of at most 255 with no sign are likelier a network address.
  bool is_address = separator == "." && rest.size() == 12 && !negative && std::stoi(digits) < 256;
  for (; rest.starts_with(separator); rest.remove_prefix(3)) {
    rest.remove_prefix(separator.size());
    const std::string_view group = rest.substr(0, rest.find_first_not_of(kDigits));
    if (group.size() != 3) return kNoNumber;
    is_address &= group < "256";
    digits += group;
  }
  if (rest.empty() ? is_address : rest[0] != '.' && rest[0] != ',') return kNoNumber;
  Number number = ParseNumber(digits.append(rest));
  if (separator == "," || separator == ".") number.mark = separator == "," ? '.' : ',';
  number.negative = negative;
  number.grouped = true;
  return number.is_number() ? number : kNoNumber;
}

}  // namespace

double Number::ToDouble(char decimal_mark) const {
  const uint64_t bits = magnitude;  // A reference to a packed field may be misaligned.
  double value = kind >= kHuge ? std::bit_cast<double>(bits) : static_cast<double>(bits);
  if (kind == (decimal_mark == ',' ? kCommaed : kPointed)) value /= 1000;
  return !is_number() ? NAN : negative ? -value : value;
}

Number ParseNumber(std::string_view text, std::span<const std::string> also_missing) {
  if (text.empty() || std::ranges::count(also_missing, text) > 0) return {};
  const size_t sign = text[0] == '-' || text[0] == '+' ? 1 : text.starts_with("\u2212") ? 3 : 0;
  const bool negative = sign > 0 && text[0] != '+';
  const char* const begin = text.data() + sign;
  const char* const end = text.data() + text.size();
  double scale = 1;
  uint64_t digits = 0;  // It wraps from the twentieth digit on.
  const auto take_digits = [&](const char* at) {
    for (scale = 1; at < end && *at >= '0' && *at <= '9'; scale *= 10)
      digits = 10 * digits + (*at++ - '0');
    return at;
  };
  if (begin == end || *begin == '-') return kNoNumber;
  const char* const after = take_digits(begin);
  if (after == end && (end - begin < 20 || std::from_chars(begin, end, digits).ec == std::errc()))
    return {digits, Number::kInteger, negative};
  const std::string_view rest(after, end);
  const char mark = rest.starts_with('.') || (rest.size() > 1 && rest[0] == ',') ? rest[0] : '\0';
  const bool may_lead_groups = after > begin && after - begin <= 3 && *begin != '0';
  double value = 0;
  if (mark != 0 && end - begin > 1 && end - begin <= 16 && take_digits(after + 1) == end) {
    if (scale == 1000 && may_lead_groups)
      return {digits, mark == '.' ? Number::kPointed : Number::kCommaed, negative};
    // Both are exact as doubles, so their quotient is correctly rounded.
    value = static_cast<double>(digits) / scale;
  } else {
    const fast_float::parse_options options(fast_float::chars_format::general,
                                            mark == ',' ? ',' : '.');
    // Its versions differ in whether they call overflow and underflow errors, but not in the value.
    if (fast_float::from_chars_advanced(begin, end, value, options).ptr != end ||
        std::isnan(value) || (std::isinf(value) && *begin <= '9'))
      return may_lead_groups ? ParseGroups({begin, after}, rest, negative) : ParseWord(text);
  }
  const Number::Kind kind = rest.empty() ? Number::kHuge : Number::kFloat;
  return {std::bit_cast<uint64_t>(value), kind, negative, false, mark};
}

}  // namespace warpfold::formats
