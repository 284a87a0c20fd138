#include "client/formats/sample.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace warpfold::formats {
namespace {

constexpr size_t kMostRows = 256;
// Past this many bytes of rows, a few rows are enough.
constexpr size_t kEnoughBytes = 1 << 20;
constexpr size_t kFewRows = 8;

bool IsRule(std::string_view line) {
  return line.find_first_not_of("-=+:|,; \t") == std::string_view::npos &&
         (line.find("---") != std::string_view::npos || line.find("===") != std::string_view::npos);
}

// Whether `separator` splits `line` into numbers, with at most missing cells between them.
bool SplitsIntoNumbers(std::string_view line, char separator) {
  const std::string stops = separator == kSpaces ? " \t" : std::string(1, separator);
  bool has_number = false;
  for (auto cell : absl::StrSplit(std::string(line), absl::ByAnyChar(stops))) {
    cell = absl::StripAsciiWhitespace(cell);
    if (cell.size() > 1 && cell.front() == '"' && cell.back() == '"') {
      cell = cell.substr(1, cell.size() - 2);
    }
    const Token token = ParseToken({cell.data(), cell.size()});
    if (token.kind == Token::kWord) return false;
    has_number |= token.is_number();
  }
  return has_number;
}

SampleRow Summarize(const Record& record) {
  SampleRow row = {.start = record.start, .starts_empty = record.fields[0].text.empty()};
  row.is_prose = record.text.find(", ") != std::string_view::npos;
  uint64_t first = 0;
  bool counts = true;
  for (const Field& field : record.fields) {
    const Token token = ParseToken(field.text);
    row.kinds.push_back(token.kind);
    if (!field.text.empty()) row.filled = row.size();
    row.has_loose_comma |= !field.quoted && field.text.ends_with(',');
    if (token.kind == Token::kWord) ++row.words;
    if (!token.is_number()) continue;
    if (absl::ascii_isalpha(field.text.front())) ++row.infinities;
    if (row.numbers == 0) first = token.bits;
    counts &= token.kind == Token::kNatural && token.bits == first + row.numbers;
    ++row.numbers;
  }
  row.hides_numbers = row.words > 0 && std::ranges::any_of(kSeparators, [&](char separator) {
                        return SplitsIntoNumbers(record.text, separator);
                      });
  counts &= row.numbers >= 2;
  row.counts_from_zero = counts && first == 0;
  row.counts_years = counts && first >= 1800 && first <= 2100;
  return row;
}

}  // namespace

Sample Sample::Take(Text& text, char separator, Position start) {
  Sample sample = {.separator = separator};
  RecordReader reader(text, separator, start);
  size_t bytes = 0;
  bool gap = false;
  while (sample.rows.size() < (bytes < kEnoughBytes ? kMostRows : kFewRows)) {
    const absl::StatusOr<const Record*> next = reader.Next();
    sample.status = next.status();
    sample.complete = next.ok() && *next == nullptr;
    if (!next.ok() || sample.complete) break;
    const Record& record = **next;
    if (IsRule(record.text)) {
      if (!sample.rows.empty() && !gap) sample.rows.back().end = reader.position();
      continue;
    }
    SampleRow row = record.fields.empty() ? SampleRow() : Summarize(record);
    // "#ff0000,3" and "#N/A" are data.
    const bool comment = record.text.starts_with('#') && row.numbers == 0 &&
                         (record.fields.empty() || row.kinds[0] == Token::kWord);
    if (record.fields.empty() || (comment && sample.rows.empty())) {
      if (sample.rows.empty())
        sample.comment = comment ? std::optional(record.start) : std::nullopt;
      gap = true;
      continue;
    }
    row.end = reader.position();
    row.follows_gap = std::exchange(gap, false);
    sample.rows.push_back(std::move(row));
    bytes += record.text.size();
  }
  return sample;
}

}  // namespace warpfold::formats
