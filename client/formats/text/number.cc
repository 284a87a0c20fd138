#include "client/formats/text/number.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "fast_float/fast_float.h"

namespace warpfold::formats {
namespace {

// 15 digits and these powers are exact as doubles, so their quotient is correctly rounded.
constexpr std::array kPowersOfTen = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                     1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

Number ParseWord(std::string_view text) {
  // Not in any case: Na is sodium, and Nan a name.
  constexpr auto kMissing = std::to_array<std::string_view>(
      {"NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "NAN", "-nan"});
  if (text == "True" || text == "TRUE" || text == "true") return {.kind = Number::kBool, .bits = 1};
  if (text == "False" || text == "FALSE" || text == "false") return {Number::kBool};
  return {std::ranges::count(kMissing, text) > 0 ? Number::kMissing : Number::kWord};
}

bool StartsWithThreeDigits(std::string_view text) {
  return std::ranges::find_if_not(text, absl::ascii_isdigit) - text.begin() == 3;
}

// `lead` is a sign and one to three digits, and `rest` may be groups of three and then decimals.
Number ParseGroups(std::string lead, std::string_view rest) {
  for (const std::string_view mark : {",", ".", " ", "'", "\u00a0", "\u202f", "\u2009", "\u2019"}) {
    if (!rest.starts_with(mark)) continue;
    const size_t before = lead.size();
    for (; rest.starts_with(mark) && StartsWithThreeDigits(rest.substr(mark.size()));
         rest.remove_prefix(mark.size() + 3)) {
      lead += rest.substr(mark.size(), 3);
    }
    const char decimal = mark == "," ? '.' : mark == "." ? ',' : '\0';
    if (lead.size() == before || rest.starts_with(mark) ||
        (!rest.empty() && rest[0] != '.' && rest[0] != ','))
      break;
    Number number = ParseNumber(lead.append(rest));
    // Four groups of at most 255 are likelier a network address.
    const auto fits_byte = [&](int unit) { return number.bits / unit % 1000 < 256; };
    if (mark == "." && lead.size() == before + 9 &&
        std::ranges::all_of(std::array{1, 1000, 1000000, 1000000000}, fits_byte))
      break;
    if (decimal != 0) number.mark = decimal;
    number.grouped = true;
    return number;
  }
  return {Number::kWord};
}

}  // namespace

double Number::ToDouble(char decimal_mark) const {
  if (kind == kMinusZero) return -0.0;
  if (kind >= kHuge) return std::bit_cast<double>(bits);
  if (kind == kUnsigned) return static_cast<double>(bits);
  const bool has_decimals = kind == (decimal_mark == ',' ? kCommaed : kPointed);
  return is_number() ? static_cast<double>(static_cast<int64_t>(bits)) / (has_decimals ? 1000 : 1)
                     : NAN;
}

Number ParseNumber(std::string_view text, std::span<const std::string> also_missing) {
  if (text.empty() || std::ranges::count(also_missing, text) > 0) return {};
  const size_t sign = text[0] == '-' || text[0] == '+' ? 1 : text.starts_with("\u2212") ? 3 : 0;
  const bool negative = sign > 0 && text[0] != '+';
  const char* const begin = text.data() + sign;
  const char* const end = text.data() + text.size();
  if (begin == end || *begin == '-') return {Number::kWord};
  uint64_t whole = 0;  // The digits so far. It wraps from the twentieth on.
  const auto take_digits = [&](const char* at) {
    for (; at < end && *at >= '0' && *at <= '9'; ++at) whole = 10 * whole + (*at - '0');
    return at;
  };
  const char* const after = take_digits(begin);
  const std::string_view rest(after, end);
  const auto with_sign = [&](Number::Kind kind) {
    return Number{.kind = kind, .bits = negative ? 0 - whole : whole};
  };
  if (rest.empty() && (end - begin < 20 || std::from_chars(begin, end, whole).ec == std::errc()) &&
      (!negative || whole <= uint64_t{1} << 63)) {
    if (negative && whole == 0) return {Number::kMinusZero};
    return with_sign(negative || whole >> 63 == 0 ? Number::kInteger : Number::kUnsigned);
  }
  const char mark =
      rest.starts_with('.') || (rest.starts_with(',') && rest.size() > 1) ? rest[0] : '\0';
  const bool may_lead_groups = after > begin && after - begin <= 3 && *begin != '0';
  if (mark != 0 && end - begin > 1 && end - begin <= std::ssize(kPowersOfTen) &&
      take_digits(after + 1) == end) {
    if (rest.size() == 4 && may_lead_groups)
      return with_sign(mark == '.' ? Number::kPointed : Number::kCommaed);
    const double value = static_cast<double>(whole) / kPowersOfTen[rest.size() - 1];
    return {Number::kFloat, mark, false, std::bit_cast<uint64_t>(value) | uint64_t{negative} << 63};
  }
  double value = 0;
  const fast_float::parse_options options(fast_float::chars_format::general,
                                          mark == ',' ? ',' : '.');
  // Its versions differ in whether they call overflow and underflow errors, but not in the value.
  if (fast_float::from_chars_advanced(begin, end, value, options).ptr == end &&
      !std::isnan(value) && (!std::isinf(value) || absl::ascii_isalpha(*begin))) {
    return {rest.empty() ? Number::kHuge : Number::kFloat, mark, false,
            std::bit_cast<uint64_t>(negative ? -value : value)};
  }
  return may_lead_groups ? ParseGroups((negative ? "-" : "") + std::string(begin, after), rest)
                         : ParseWord(text);
}

}  // namespace warpfold::formats
