// The rows of data in a text file, and those among them that may be something else.

#include <algorithm>
#include <array>
#include <valarray>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/formats/text/rows.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

bool IsNumber(const Field& cell) { return ParseNumber(cell.text).is_number(); }

// How many of the row's lines would fit the table's columns, if quotes and # meant nothing.
int64_t CountRows(const Row& row, const Layout& layout) {
  const auto fits = [](const std::string& cell, bool numbers) {
    return !numbers || ParseNumber(Trim(cell)).kind != Number::kWord;
  };
  std::string text;
  for (const Field& field : row.fields) text.append(field.padded) += layout.options.delimiter;
  text.pop_back();
  int64_t rows = 0;
  for (const auto line : absl::StrSplit(text, absl::ByAnyChar("\r\n"), absl::SkipEmpty())) {
    const std::vector<std::string> cells = absl::StrSplit(line, layout.options.delimiter);
    rows += std::ranges::equal(cells, layout.holds_numbers, fits) ? 1 : 0;
  }
  return rows;
}

absl::Status CheckComment(const Row& row, const Layout& layout) {
  const bool has_number = std::ranges::any_of(row.fields, IsNumber);
  if (layout.options.comments || !has_number || CountRows(row, layout) == 0)
    return absl::OkStatus();
  return Invalid("line {} may be a comment or data; give --comments or --no-comments", row.line);
}

// Two lone quotes would swallow the rows between them.
absl::Status CheckQuotes(const Row& row, const Layout& layout) {
  if (layout.options.quotes || CountRows(row, layout) < 2) return absl::OkStatus();
  return Invalid(
      "line {} opens a quote around what may be rows; give --no-quotes if they are, and --quotes "
      "if they are one cell",
      row.line);
}

absl::Status RefuseWidth(const Row& row, int64_t index, size_t columns) {
  const std::string rows =
      index == 0 ? "1: to start below it" : fmt::format(":{} to stop above it", index);
  const char* hint = columns > 1 ? "" : ", or if it is one number, --decimal or --thousands";
  return Invalid("line {} has {} cell(s), not {}; give --rows {}{}", row.line, row.fields.size(),
                 columns, rows, hint);
}

// Files that were joined have the header again.
bool RepeatsHeader(const Row& row, const Layout& layout) {
  return std::ranges::equal(row.fields, layout.headings, {}, &Field::text) && row.filled > 0 &&
         std::ranges::none_of(row.fields, IsNumber) &&
         std::ranges::count(layout.holds_numbers, true) > 0;
}

// The first four are everyday words too.
constexpr auto kTotalWords = std::to_array<std::string_view>(
    {"sum", "all", "summe", "ensemble", "total", "grand total", "subtotal", "overall", "gesamt",
     "insgesamt", "Итого", "Всего", "合计", "合計"});

// Its first two bytes, in either case.
constexpr size_t StartOf(std::string_view text) {
  return (static_cast<uint8_t>(text[0]) | static_cast<uint8_t>(text[1]) << 8) & 0xdfdf;
}

constexpr auto kStartsTotal = [] {
  std::array<bool, 1 << 16> starts = {};
  for (const std::string_view word : kTotalWords) starts[StartOf(word)] = true;
  return starts;
}();

}  // namespace

absl::StatusOr<const Row*> Body::Next() {
  while (count < range.stop) {
    WARPFOLD_ASSIGN_OR_RETURN(const Row* row, more_items.empty() ? read() : &item);
    if (row == nullptr) break;
    if (row->is_comment && count >= range.start)
      WARPFOLD_RETURN_IF_ERROR(CheckComment(*row, layout));
    if (row->is_comment || (!layout.is_list && RepeatsHeader(*row, layout))) continue;
    if (layout.is_list) {
      if (more_items.empty()) more_items = row->fields.first(row->filled);
      row = &(item = {row->line, row->line, more_items.first(1), 1});
      more_items = more_items.subspan(1);
    }
    if (count++ < range.start) continue;
    if (row->filled > layout.headings.size() || row->fields.size() < layout.least_width)
      return RefuseWidth(*row, count - 1, layout.headings.size());
    if (row->last_line > row->line) WARPFOLD_RETURN_IF_ERROR(CheckQuotes(*row, layout));
    return row;
  }
  return nullptr;
}

Label LabelOf(const Row& row) {
  Label label = Label::kOther;
  for (const auto& [text, padded, quoted] : row.fields) {
    if (text.size() < 3) continue;
    if (text.back() == 'l' && text.ends_with(" Total")) label = Label::kLikeTotal;
    if (!kStartsTotal[StartOf(text)]) continue;
    for (const std::string_view& word : kTotalWords) {
      const auto lower = absl::ascii_tolower;
      if (!std::ranges::equal(text.substr(0, word.size()), word, {}, lower, lower)) continue;
      const std::string_view rest = text.substr(word.size());
      const bool alone = rest.empty() || rest == "s" || rest == ":" || rest.starts_with(" (");
      const bool is_everyday = &word < &kTotalWords[4];
      if (alone && !is_everyday) return Label::kTotal;
      if (alone || (!is_everyday && rest[0] != '_')) label = Label::kLikeTotal;
    }
  }
  return label;
}

absl::Status CheckTotals(Body body, bool one_unnamed) {
  // Each column has two values: with a point and with a comma as its decimal mark.
  std::valarray<double> sums(2 * body.layout.headings.size());
  struct Seen {
    int64_t line;
    Label label;
    bool is_unnamed;
    std::valarray<double> values;
  } first = {}, last = {.values = sums};
  int64_t rows = 0;
  const auto check = [&](const Seen& row, bool may_be_unnamed, std::string_view others) {
    if (rows < 2) return absl::OkStatus();
    const auto is_near = [&](double low, double high) {
      const std::valarray<double> ratios = row.values / (sums - row.values);
      return rows > 2 && (ratios > low && ratios < high).max();
    };
    // A row that is named like a total may be rounded or taxed.
    const bool is_total = row.label == Label::kTotal ||
                          (row.label == Label::kLikeTotal
                               ? is_near(0.9, 1.4)
                               : may_be_unnamed && row.is_unnamed && is_near(0.995, 1.005));
    if (!is_total) return absl::OkStatus();
    return Invalid(
        "line {} may be a total; give --rows {} to leave it out, or --with-totals to take it",
        row.line, others);
  };
  for (;; sums += last.values) {
    WARPFOLD_ASSIGN_OR_RETURN(const Row* row, body.Next());
    if (row == nullptr) break;
    WARPFOLD_RETURN_IF_ERROR(check(last, false, "START:STOP"));
    last = {row->line, LabelOf(*row), (*row)[0].empty(), std::move(last.values)};
    for (size_t i = 0; i < sums.size(); ++i) {
      const Number number = ParseNumber((*row)[i / 2]);
      last.values[i] = number.is_number() ? number.ToDouble(i % 2 == 0 ? '.' : ',') : 0;
    }
    if (rows++ == 0) first = last;
  }
  WARPFOLD_RETURN_IF_ERROR(check(last, one_unnamed, ":-1"));
  return check(first, one_unnamed, "1:");
}

}  // namespace warpfold::formats
