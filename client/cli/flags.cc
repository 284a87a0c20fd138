#include "client/cli/flags.h"

#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/src/status.h"

namespace warpfold::cli {
namespace {

using internal::Invalid;

template <typename T>
std::optional<T> ToNumber(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

template <typename T>
absl::StatusOr<std::vector<T>> ParseList(std::string_view flag, const std::string& text,
                                         absl::StatusOr<T> (*parse)(std::string_view,
                                                                    std::string_view)) {
  std::vector<T> numbers;
  for (const std::string& item : SplitList(text)) {
    WARPFOLD_ASSIGN_OR_RETURN(numbers.emplace_back(), parse(flag, item));
  }
  return numbers;
}

absl::StatusOr<NanPolicy> ParseNanPolicy(const std::string& text) {
  if (text == "propagate") return NanPolicy::kPropagate;
  if (text == "skip") return NanPolicy::kSkip;
  if (text == "error") return NanPolicy::kError;
  return Invalid("--nan takes propagate, skip or error, not '{}'", text);
}

absl::StatusOr<DType> ParseResultType(const std::string& text) {
  for (const DType dtype : kResultTypes) {
    if (text == Name(dtype)) return dtype;
  }
  return Invalid("--result-dtype takes f64, f32, bf16 or f16, not '{}'", text);
}

absl::StatusOr<Range> ParseRange(const std::string& text) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<double> ends, ParseList("--range", text, ParseFloat));
  if (ends.size() != 2) return Invalid("--range takes LO,HI, not '{}'", text);
  return Range{.low = ends[0], .high = ends[1]};
}

absl::StatusOr<std::optional<formats::RawLayout>> ParseRawLayout(const Flags& flags) {
  if (!flags.dtype) {
    if (flags.shape) return Invalid("--shape describes raw binary, so it needs --dtype");
    return std::nullopt;
  }
  WARPFOLD_ASSIGN_OR_RETURN(const formats::ElementType type,
                            formats::ParseWholeByteType(*flags.dtype));
  formats::RawLayout raw = {.dtype = type.dtype, .encoding = type.encoding};
  if (flags.shape) {
    WARPFOLD_ASSIGN_OR_RETURN(raw.shape, ParseIntegers("--shape", *flags.shape));
  }
  return raw;
}

// 0 if the flag is not given. With no `allowed`, any punctuation is.
absl::StatusOr<char> ParseCharacter(std::string_view flag, const Flags::Text& text,
                                    std::string_view allowed = "") {
  if (!text) return 0;
  const std::string named = text == "tab" || text == "\\t" ? "\t" : text == "space" ? " " : *text;
  const char c = named.size() == 1 ? named[0] : '\0';
  const bool may_separate = c > 0 && c != '"' && c != '\n' && c != '\r' && !absl::ascii_isalnum(c);
  if (allowed.empty() ? may_separate : allowed.find(c) != std::string_view::npos) return c;
  return Invalid(
      "{} takes {}, not '{}'", flag,
      allowed.empty() ? "one ASCII character, tab or space" : fmt::format("one of \"{}\"", allowed),
      *text);
}

absl::StatusOr<std::optional<bool>> ParseEither(std::string_view name, bool yes, bool no) {
  if (yes && no) return Invalid("--{0} and --no-{0} exclude each other", name);
  return yes || no ? std::optional(yes) : std::nullopt;
}

absl::StatusOr<formats::TextOptions> ParseTextOptions(const Flags& flags) {
  formats::TextOptions options = {.na = flags.na, .with_totals = flags.with_totals};
  WARPFOLD_ASSIGN_OR_RETURN(options.comments,
                            ParseEither("comments", flags.comments, flags.no_comments));
  WARPFOLD_ASSIGN_OR_RETURN(options.delimiter, ParseCharacter("--delimiter", flags.delimiter));
  WARPFOLD_ASSIGN_OR_RETURN(options.decimal, ParseCharacter("--decimal", flags.decimal, ".,"));
  WARPFOLD_ASSIGN_OR_RETURN(options.thousands,
                            ParseCharacter("--thousands", flags.thousands, ".,' "));
  if (options.decimal != 0 && options.decimal == options.thousands)
    return Invalid("--decimal and --thousands must differ");
  if (options.thousands == '.') options.decimal = ',';
  if (options.thousands == ',') options.decimal = '.';
  WARPFOLD_ASSIGN_OR_RETURN(options.header, ParseEither("header", flags.header, flags.no_header));
  WARPFOLD_ASSIGN_OR_RETURN(options.quotes, ParseEither("quotes", flags.quotes, flags.no_quotes));
  WARPFOLD_ASSIGN_OR_RETURN(options.skip_rows,
                            ParseInteger("--skip-rows", flags.skip_rows.value_or("0")));
  if (options.skip_rows < 0)
    return Invalid("--skip-rows takes 0 or more, not {}", options.skip_rows);
  if (flags.encoding) options.encoding = absl::AsciiStrToUpper(*flags.encoding);
  return options;
}

}  // namespace

absl::StatusOr<int64_t> ParseInteger(std::string_view flag, std::string_view text) {
  if (const std::optional<int64_t> value = ToNumber<int64_t>(text)) return *value;
  return Invalid("{} takes whole numbers, not '{}'", flag, text);
}

absl::StatusOr<std::vector<int64_t>> ParseIntegers(std::string_view flag, const std::string& text) {
  return ParseList(flag, text, ParseInteger);
}

absl::StatusOr<double> ParseFloat(std::string_view flag, std::string_view text) {
  if (const std::optional<double> value = ToNumber<double>(text)) return *value;
  return Invalid("{} takes a number, not '{}'", flag, text);
}

absl::StatusOr<double> ParseSeconds(std::string_view flag, std::string_view text) {
  const std::optional<double> seconds = ToNumber<double>(text);
  if (seconds && *seconds > 0 && std::isfinite(*seconds)) return *seconds;
  return Invalid("{} takes a number of seconds above 0, not '{}'", flag, text);
}

absl::StatusOr<Bound> ParseBound(std::string_view flag, const Flags::Text& text) {
  if (!text) return Bound();
  if (const std::optional<int64_t> whole = ToNumber<int64_t>(*text)) return Bound(*whole);
  WARPFOLD_ASSIGN_OR_RETURN(const double number, ParseFloat(flag, *text));
  // Rounding it would move the bound past some values of a u64 filter.
  const std::optional<uint64_t> large = ToNumber<uint64_t>(*text);
  if (large && (number >= 0x1p64 || static_cast<uint64_t>(number) != *large)) {
    return Invalid("{} {} is neither an int64 nor a float64", flag, *text);
  }
  return Bound(number);
}

std::vector<std::string> SplitList(const std::string& text) {
  std::vector<std::string> items = absl::StrSplit(text, ',', absl::SkipWhitespace());
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  return items;
}

absl::StatusOr<Options> ParseOptions(const Flags& flags, NanPolicy nan) {
  Options options = {.nan = nan,
                     .as_float = flags.as_float || flags.result_dtype.has_value(),
                     .equal_nan = flags.equal_nan};
  if (flags.nan) {
    WARPFOLD_ASSIGN_OR_RETURN(options.nan, ParseNanPolicy(*flags.nan));
  }
  WARPFOLD_ASSIGN_OR_RETURN(options.result_dtype,
                            ParseResultType(flags.result_dtype.value_or("f64")));
  WARPFOLD_ASSIGN_OR_RETURN(options.ddof, ParseInteger("--ddof", flags.ddof.value_or("0")));
  WARPFOLD_ASSIGN_OR_RETURN(options.rtol, ParseFloat("--rtol", flags.rtol.value_or("0")));
  WARPFOLD_ASSIGN_OR_RETURN(options.atol, ParseFloat("--atol", flags.atol.value_or("0")));
  WARPFOLD_ASSIGN_OR_RETURN(options.q, ParseList("--q", flags.q.value_or(""), ParseFloat));
  WARPFOLD_ASSIGN_OR_RETURN(options.k, ParseInteger("--k", flags.k.value_or("0")));
  if (flags.bins) {
    WARPFOLD_ASSIGN_OR_RETURN(options.bins, ParseInteger("--bins", *flags.bins));
  }
  if (flags.range) {
    WARPFOLD_ASSIGN_OR_RETURN(options.range, ParseRange(*flags.range));
  }
  return options;
}

absl::StatusOr<formats::ReadOptions> ParseReadOptions(const Flags& flags) {
  formats::ReadOptions options = {.dequantize = flags.dequantize};
  WARPFOLD_ASSIGN_OR_RETURN(options.raw, ParseRawLayout(flags));
  if (options.raw) options.opaque = {options.raw->dtype, options.raw->encoding};
  WARPFOLD_ASSIGN_OR_RETURN(options.text, ParseTextOptions(flags));
  return options;
}

absl::StatusOr<std::optional<Rows>> ParseRows(const Flags& flags) {
  if (!flags.rows) return std::nullopt;
  const std::vector<std::string> ends = absl::StrSplit(*flags.rows, ':');
  if (ends.size() != 2) {
    return Invalid("--rows takes START:STOP, either of which may be left out, not '{}'",
                   *flags.rows);
  }
  Rows rows;
  if (!ends[0].empty()) {
    WARPFOLD_ASSIGN_OR_RETURN(rows.start, ParseInteger("--rows", ends[0]));
  }
  if (!ends[1].empty()) {
    WARPFOLD_ASSIGN_OR_RETURN(rows.stop, ParseInteger("--rows", ends[1]));
  }
  return rows;
}

absl::StatusOr<TimeToLive> ParseTimeToLive(const Flags& flags) {
  if (!flags.ttl) return TimeToLive();
  WARPFOLD_ASSIGN_OR_RETURN(const double seconds, ParseSeconds("--ttl", *flags.ttl));
  return TimeToLive(seconds);
}

}  // namespace warpfold::cli
