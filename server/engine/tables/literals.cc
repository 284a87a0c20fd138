#include "server/engine/tables/literals.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/time/civil_time.h"
#include "absl/time/time.h"
#include "kernels/table/decimals.h"
#include "kernels/types/status_macros.h"
#include "server/engine/inputs/files.h"

namespace warpfold::engine {
namespace {

using Kind = ColumnType::Kind;
using Wide = __int128_t;

constexpr Wide kLastCode = UINT64_MAX;
constexpr Wide kFar = Wide{1} << 100;  // Beyond every value of a column, in its units.
constexpr int kMostDigits = 38;
constexpr int kMostExponent = 400;
constexpr int64_t kDaySeconds = int64_t{24} * 60 * 60;

// Where a value lies among a column's codes: at `floor`, or between that and the next. It may lie
// outside them. A NaN lies nowhere.
struct Place {
  Wide floor = 0;
  bool exact = true;
  bool nan = false;
};

struct Decimal {
  Wide digits = 0;
  int exponent = 0;  // Of ten.
};

Wide TenTo(int exponent) { return exponent == 0 ? 1 : 10 * TenTo(exponent - 1); }

std::string DigitsOf(Wide units, int scale) {
  std::string text;
  for (Wide rest = units < 0 ? -units : units; rest > 0 || std::ssize(text) <= scale; rest /= 10) {
    text.insert(text.begin(), static_cast<char>('0' + static_cast<int>(rest % 10)));
  }
  if (scale > 0) text.insert(text.end() - scale, '.');
  return units < 0 ? "-" + text : text;
}

std::optional<Decimal> ParseDecimal(std::string_view text) {
  Decimal number;
  if (const size_t e = text.find_first_of("eE"); e != std::string_view::npos) {
    if (!absl::SimpleAtoi(std::string(text.substr(e + 1)), &number.exponent)) return std::nullopt;
    if (number.exponent < -kMostExponent || number.exponent > kMostExponent) return std::nullopt;
    text = text.substr(0, e);
  }
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  std::string digits(text);
  if (const size_t point = digits.find('.'); point != std::string::npos) {
    number.exponent -= static_cast<int>(digits.erase(point, 1).size() - point);
  }
  if (digits.empty() || !std::ranges::all_of(digits, absl::ascii_isdigit)) return std::nullopt;
  digits.erase(0, digits.find_first_not_of('0'));
  if (digits.empty()) return Decimal{};
  for (; digits.back() == '0'; digits.pop_back()) ++number.exponent;
  if (digits.size() > kMostDigits || std::abs(number.exponent) > kMostExponent) return std::nullopt;
  for (const char digit : digits) number.digits = 10 * number.digits + (digit - '0');
  if (negative) number.digits = -number.digits;
  return number;
}

// For a positive divisor.
Place Quotient(Wide x, Wide divisor) {
  const Wide rest = x % divisor;
  return {std::clamp(x / divisor - (rest < 0 ? 1 : 0), -kFar, kFar), rest == 0};
}

// These two are in units of 10^-scale.
Place UnitsOf(Decimal number, int scale) {
  int exponent = number.exponent + scale;
  if (exponent < 0) return Quotient(number.digits, TenTo(std::min(-exponent, kMostDigits)));
  Wide units = std::clamp(number.digits, -kFar, kFar);
  for (; exponent > 0; --exponent) units = std::clamp(10 * units, -kFar, kFar);
  return {units};
}

Place UnitsOf(double x, int scale) {
  if (std::isnan(x)) return {.nan = true};
  if (std::fabs(x) >= 0x1p65) return {x < 0 ? -kFar : kFar};
  // The product has at most 53 + 60 bits, and 13 more once it is shifted.
  const core::Parts parts = core::Decompose(x);
  const Wide product = (parts.negative ? -1 : 1) * Wide{parts.mantissa} * TenTo(scale);
  if (parts.exponent >= 0) return Quotient(product * (Wide{1} << parts.exponent), 1);
  return Quotient(product, Wide{1} << std::min(-parts.exponent, 126));
}

Place AmongFloats(double x) { return {core::CodeOfFloat(x), true, std::isnan(x)}; }

Place AmongFloats(Decimal number) {
  double nearest = 0;
  (void)absl::SimpleAtod(fmt::format("{}e{}", DigitsOf(number.digits, 0), number.exponent),
                         &nearest);
  const int side = std::isinf(nearest)
                       ? (nearest > 0 ? -1 : 1)
                       : table::CompareDecimal(number.digits, number.exponent, nearest);
  return {Wide{core::CodeOfFloat(nearest)} - (side < 0 ? 1 : 0), side == 0};
}

Place AmongCodes(Place units, const ColumnType& type) {
  if (type.dtype != DType::kBool && !core::IsUnsigned(type.dtype)) units.floor += core::kSignBit;
  return units;
}

template <class Number>
Place PlaceOfNumber(Number number, const ColumnType& type) {
  return core::IsFloat(type.dtype) ? AmongFloats(number)
                                   : AmongCodes(UnitsOf(number, type.scale), type);
}

absl::Status Unsuitable(const Literal& value, const ColumnType& type) {
  const auto* const decimal = std::get_if<DecimalText>(&value);
  const auto* const text = decimal != nullptr ? &decimal->digits : std::get_if<std::string>(&value);
  const char* wanted = "a number of up to 38 digits";
  if (type.kind == Kind::kString) wanted = "a string";
  if (type.dtype == DType::kBool) wanted = "true or false";
  if (type.kind == Kind::kDate) wanted = "a date, such as 2024-09-02";
  if (type.kind == Kind::kTimestamp) {
    wanted = type.zone.empty() ? "a time with no offset, such as 2024-09-02T10:30:00"
                               : "a time with its offset, such as 2024-09-02T10:30:00Z";
  }
  const char* const given = std::holds_alternative<bool>(value) ? "a boolean" : "a number";
  return absl::InvalidArgumentError(
      fmt::format("it is {}, and cannot be compared with {}; give {}", type.Text(),
                  text != nullptr ? "'" + Abridge(*text) + "'" : given, wanted));
}

std::optional<Place> PlaceOfTime(std::string text, const ColumnType& type) {
  if (const size_t space = text.find(' '); space != std::string::npos) text[space] = 'T';
  // The parser would take 01-02-25 for a day of the year 1.
  if (text.size() < 10 || text[4] != '-' || text[7] != '-') return std::nullopt;
  absl::Time time;
  const auto parses = [&](const std::string& form) {
    return absl::ParseTime(form, text, &time, nullptr) && time != absl::InfiniteFuture() &&
           time != absl::InfinitePast();
  };
  // With no offset, only a time in UTC is one instant for sure.
  const bool plain = type.zone.empty() || type.zone == "UTC" || type.zone == "+00:00";
  const auto forms = {"%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%E*S"};
  const bool parsed = std::ranges::any_of(forms, [&](const std::string& form) {
    return (plain && parses(form)) || (!type.zone.empty() && parses(form + "%Ez"));
  });
  if (!parsed) return std::nullopt;
  const int64_t seconds = absl::ToUnixSeconds(time);
  const Wide nanoseconds =
      seconds * TenTo(9) + absl::ToInt64Nanoseconds(time - absl::FromUnixSeconds(seconds));
  const Wide unit = type.kind == Kind::kDate ? kDaySeconds * TenTo(9) : TenTo(9 - type.scale);
  return AmongCodes(Quotient(nanoseconds, unit), type);
}

// As a file's reader would read it into the column: "0.1" is the nearest float, but a whole number
// stays exact.
std::optional<Place> PlaceOfText(const std::string& text, const ColumnType& type) {
  if (type.kind == Kind::kDate || type.kind == Kind::kTimestamp) return PlaceOfTime(text, type);
  if (const std::string lower = absl::AsciiStrToLower(text);
      type.dtype == DType::kBool && (lower == "true" || lower == "false")) {
    return Place{lower == "true" ? 1 : 0};
  }
  const std::optional<Decimal> exact = ParseDecimal(text);
  const bool floats = core::IsFloat(type.dtype);
  if (exact && (!floats || text.find_first_of(".eE") == std::string::npos)) {
    return PlaceOfNumber(*exact, type);
  }
  if (float x = 0; type.dtype == DType::kF32 && absl::SimpleAtof(text, &x)) return AmongFloats(x);
  if (double x = 0; floats && absl::SimpleAtod(text, &x)) {
    return AmongFloats(core::FromBits(core::Outcome::Float({x, 0}, type.dtype).bits));
  }
  return std::nullopt;
}

std::optional<Place> PlaceOf(const Literal& value, const ColumnType& type,
                             std::span<const std::string_view> sorted) {
  if (const auto* const text = std::get_if<std::string>(&value)) {
    if (type.kind != Kind::kString) return PlaceOfText(*text, type);
    const auto after = std::ranges::upper_bound(sorted, std::string_view(*text));
    return Place{after - sorted.begin() - 1, after != sorted.begin() && after[-1] == *text};
  }
  if (type.kind != Kind::kNumber && type.kind != Kind::kDecimal) return std::nullopt;
  if (const auto* const x = std::get_if<double>(&value)) return PlaceOfNumber(*x, type);
  std::optional<Decimal> number;
  if (const auto* const x = std::get_if<bool>(&value)) number = {*x ? 1 : 0};
  if (const auto* const x = std::get_if<int64_t>(&value)) number = {*x};
  if (const auto* const x = std::get_if<uint64_t>(&value)) number = {*x};
  if (const auto* const x = std::get_if<DecimalText>(&value)) number = ParseDecimal(x->digits);
  return number ? std::optional(PlaceOfNumber(*number, type)) : std::nullopt;
}

CodeCondition Between(Wide low, Wide high, bool negated = false) {
  low = std::max<Wide>(low, 0);
  high = std::min(high, kLastCode);
  if (low > high) return {{.negated = !negated}};
  return {
      {.low = static_cast<uint64_t>(low), .high = static_cast<uint64_t>(high), .negated = negated}};
}

CodeCondition Never() { return Between(1, 0); }

CodeCondition Among(const std::vector<Place>& places, bool negated) {
  std::vector<uint64_t> members;
  for (const Place& place : places) {
    if (place.nan || !place.exact || place.floor < 0 || place.floor > kLastCode) continue;
    members.push_back(static_cast<uint64_t>(place.floor));
  }
  if (members.empty()) return Between(1, 0, negated);
  std::ranges::sort(members);
  CodeCondition condition = Between(members.front(), members.back(), negated);
  if (members.front() != members.back()) condition.members = std::move(members);
  return condition;
}

}  // namespace

absl::StatusOr<CodeCondition> ToCodes(const Condition& condition, const ColumnType& type,
                                      std::span<const std::string_view> sorted) {
  using enum Comparison;
  const Comparison comparison = condition.comparison;
  const size_t wanted = comparison >= kIsNull ? 0 : comparison >= kIn ? condition.values.size() : 1;
  if (condition.values.size() != wanted) {
    return absl::InvalidArgumentError(fmt::format("its comparison takes {} value, but has {}",
                                                  wanted == 0 ? "no" : "one",
                                                  condition.values.size()));
  }
  if (comparison == kIsNull) return CodeCondition{{.negated = true, .holds_for_null = true}};
  if (comparison == kIsNotNull) return CodeCondition{};

  std::vector<Place> places;
  for (const Literal& value : condition.values) {
    if (std::holds_alternative<std::monostate>(value)) continue;
    const std::optional<Place> place = PlaceOf(value, type, sorted);
    if (!place) return Unsuitable(value, type);
    places.push_back(*place);
  }
  if (comparison == kEqual || comparison == kIn) return Among(places, false);
  if (places.size() < wanted) return Never();  // It compares with null.
  if (comparison == kNotEqual || comparison == kNotIn) return Among(places, true);

  const Place& place = places[0];
  if (place.nan) return Never();
  const Wide ceiling = place.floor + (place.exact ? 0 : 1);
  if (comparison == kLess) return Between(0, ceiling - 1);
  if (comparison == kLessEqual) return Between(0, place.floor);
  const Wide last = core::IsFloat(type.dtype) ? core::CodeOfFloat(INFINITY) : kLastCode;
  return Between(comparison == kGreater ? place.floor + 1 : ceiling, last);
}

Literal LiteralAt(const HostColumn& column, int64_t index) {
  const ColumnType& type = column.type;
  if (column.IsNull(index)) return {};
  if (type.kind == Kind::kString) return std::string(column.strings[index]);
  if (type.kind == Kind::kDecimal) return DecimalText{DigitsOf(column.Units(index), type.scale)};
  if (core::IsFloat(type.dtype)) return core::Load(type.dtype, column.data(), index).x;
  const int64_t value = core::LoadInteger(type.dtype, column.data(), index);
  if (type.kind == Kind::kDate) {
    return absl::FormatTime("%E4Y-%m-%d", absl::FromUnixSeconds(value * kDaySeconds),
                            absl::UTCTimeZone());
  }
  if (type.kind == Kind::kTimestamp) {
    const auto unit = static_cast<int64_t>(TenTo(type.scale));
    const absl::Time time = absl::FromUnixSeconds(value / unit) +
                            absl::Nanoseconds(value % unit * (1'000'000'000 / unit));
    return absl::FormatTime(type.zone.empty() ? "%E4Y-%m-%dT%H:%M:%E*S" : "%E4Y-%m-%dT%H:%M:%E*SZ",
                            time, absl::UTCTimeZone());
  }
  if (type.dtype == DType::kBool) return value != 0;
  return core::IsUnsigned(type.dtype) ? Literal(static_cast<uint64_t>(value)) : Literal(value);
}

}  // namespace warpfold::engine
