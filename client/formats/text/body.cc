// The rows of data in a text file, and those among them that may be something else.

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/formats/text/number.h"
#include "client/formats/text/rows.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

bool IsNumber(const Field& cell) { return ParseNumber(Trim(cell.text)).is_number(); }

struct Body {
  absl::StatusOr<RowSpan> operator()() {
    for (kept.clear(); kept.empty() && index < range.stop;) {
      WARPFOLD_ASSIGN_OR_RETURN(const RowSpan rows, next_rows());
      if (rows.empty()) break;
      for (const Row& row : rows) {
        if (index >= range.stop) break;
        if (row.is_comment && index >= range.start) WARPFOLD_RETURN_IF_ERROR(CheckComment(row));
        if (row.is_comment || RepeatsHeader(row)) continue;
        for (size_t i = 0; layout.is_list && i < row.filled && index < range.stop; ++i) {
          if (index++ >= range.start)
            kept.push_back({row.line, row.line, row.fields.subspan(i, 1), 1});
        }
        if (layout.is_list || index++ < range.start) continue;
        if (row.filled > layout.headings.size() || row.fields.size() < layout.least_width)
          return RefuseWidth(row);
        if (row.last_line > row.line) WARPFOLD_RETURN_IF_ERROR(CheckQuotes(row));
        kept.push_back(row);
      }
    }
    if (count != nullptr) *count = index;
    return kept;
  }

  // Files that were joined have the header again.
  bool RepeatsHeader(const Row& row) const {
    return std::ranges::equal(row.fields, layout.headings, {}, &Field::text) && row.filled > 0 &&
           std::ranges::none_of(row.fields, IsNumber) &&
           std::ranges::count(layout.holds_numbers, true) > 0;
  }

  // How many of the row's lines would be rows, if quotes and # meant nothing.
  int64_t CountRows(const Row& row) const {
    std::string text;
    for (const Field& field : row.fields) text.append(field.text) += layout.options.delimiter;
    text.pop_back();
    const auto fits = [](const std::string& cell, bool numbers) {
      return !numbers || ParseNumber(Trim(cell)).kind != Number::kWord;
    };
    int64_t rows = 0;
    for (const auto line : absl::StrSplit(text, absl::ByAnyChar("\r\n"), absl::SkipEmpty())) {
      const std::vector<std::string> cells = absl::StrSplit(line, layout.options.delimiter);
      rows += std::ranges::equal(cells, layout.holds_numbers, fits) ? 1 : 0;
    }
    return rows;
  }

  absl::Status CheckComment(const Row& row) const {
    if (layout.options.comments || std::ranges::none_of(row.fields, IsNumber) ||
        CountRows(row) == 0)
      return absl::OkStatus();
    return Invalid("line {} may be a comment or data; give --comments or --no-comments", row.line);
  }

  absl::Status RefuseWidth(const Row& row) const {
    const size_t columns = layout.headings.size();
    const std::string rows =
        index == 1 ? "1: to start below it" : fmt::format(":{} to stop above it", index - 1);
    const char* hint = columns > 1 ? "" : ", or if it is one number, --decimal or --thousands";
    return Invalid("line {} has {} cell(s), not {}; give --rows {}{}", row.line, row.fields.size(),
                   columns, rows, hint);
  }

  // Two lone quotes would swallow the rows between them.
  absl::Status CheckQuotes(const Row& row) const {
    if (layout.options.quotes || CountRows(row) < 2) return absl::OkStatus();
    return Invalid(
        "line {} opens a quote around what may be rows; give --no-quotes if they are, and --quotes "
        "if they are one cell",
        row.line);
  }

  const Layout& layout;
  RowReader next_rows;
  internal::Interval range;
  int64_t* count;
  int64_t index = 0;
  std::vector<Row> kept;
};

enum class Label : uint8_t { kOther, kLikeTotal, kTotal };

constexpr auto kTotalWords = std::to_array<std::string_view>(
    {"sum", "all", "summe", "ensemble", "total", "grand total", "subtotal", "overall", "gesamt",
     "insgesamt", "Итого", "Всего", "合计", "合計"});

// Its first two bytes, in either case.
constexpr size_t StartOf(std::string_view text) { return (text[0] & 0xdf) << 8 | (text[1] & 0xdf); }

constexpr auto kStartsTotal = [] {
  std::array<bool, 1 << 16> starts = {};
  for (const std::string_view word : kTotalWords) starts[StartOf(word)] = true;
  return starts;
}();

Label LabelOf(std::string_view text) {
  if (text.size() < 3) return Label::kOther;
  Label label = text.back() == 'l' && text.ends_with(" Total") ? Label::kLikeTotal : Label::kOther;
  if (!kStartsTotal[StartOf(text)]) return label;
  for (const std::string_view& word : kTotalWords) {
    const auto lower = absl::ascii_tolower;
    if (!std::ranges::equal(text.substr(0, word.size()), word, {}, lower, lower)) continue;
    const std::string_view rest = text.substr(word.size());
    const bool alone = rest.empty() || rest == "s" || rest == ":" || rest.starts_with(" (");
    const bool is_everyday = &word < &kTotalWords[4];
    if (alone && !is_everyday) return Label::kTotal;
    if (alone || (!is_everyday && rest[0] != '_')) label = Label::kLikeTotal;
  }
  return label;
}

Label LabelOf(const Row& row) {
  const auto is_figure = [](char c) { return c >= '+' && c <= '9'; };
  Label label = Label::kOther;
  for (const auto& [text, quoted] : row.fields) {
    // Most cells are numbers, which this passes over at little cost.
    if (text.empty() || (is_figure(text[0]) && is_figure(text.back()))) continue;
    label = std::max(label, LabelOf(Trim(text)));
  }
  return label;
}

// Each column twice: with a point and with a comma as its decimal mark.
using Values = std::vector<double>;

bool AddsUp(const Values& total, const Values& sum, double low, double high) {
  return !std::ranges::equal(total, sum,
                             [=](double a, double b) { return !(a / b > low && a / b < high); });
}

}  // namespace

absl::StatusOr<RowReader> ReadBody(const Content& content, const Layout& layout,
                                   internal::Interval range, int64_t* count) {
  WARPFOLD_ASSIGN_OR_RETURN(RowReader rows, ReadRows(content, layout.options));
  return Body{layout, std::move(rows), range, count};
}

bool MentionTotal(RowSpan rows) {
  return std::ranges::any_of(rows, [](const Row& row) { return LabelOf(row) != Label::kOther; });
}

// A row that is named like a total need only be near the sum, which may be rounded or taxed.
absl::Status CheckTotals(RowByRow next, size_t columns) {
  struct Seen {
    int64_t line = 0;
    Label label = Label::kOther;
    bool is_unnamed = false;
    Values values;
  } first, last;
  const auto is_total = [](const Seen& row, const Values& others, bool may_be_unnamed) {
    if (row.label == Label::kLikeTotal) return AddsUp(row.values, others, 0.9, 1.4);
    return row.is_unnamed && may_be_unnamed && AddsUp(row.values, others, 0.995, 1.005);
  };
  const auto refuse = [](int64_t line, std::string_view rows) {
    return Invalid(
        "line {} may be a total; give --rows {} to leave it out, or --with-totals to take it", line,
        rows);
  };
  Values above(2 * columns), below_first = above;
  int64_t rows = 0, unnamed = 0, total = 0;
  for (last.values = above;; ++rows) {
    WARPFOLD_ASSIGN_OR_RETURN(const Row* row, next());
    if (row == nullptr) break;
    if (total != 0 && rows > 1) return refuse(total, "START:STOP");
    std::ranges::transform(above, last.values, above.begin(), std::plus());
    last = {row->line, LabelOf(*row), (*row)[0].empty(), std::move(last.values)};
    for (size_t i = 0; i < 2 * columns; ++i) {
      const Number number = ParseNumber((*row)[i / 2]);
      last.values[i] = number.is_number() ? number.ToDouble(i % 2 == 0 ? '.' : ',') : 0;
      if (rows > 0) below_first[i] += last.values[i];
    }
    if (rows == 0) first = last;
    unnamed += last.is_unnamed ? 1 : 0;
    if (rows > 0 && (last.label == Label::kTotal || (rows > 1 && is_total(last, above, false))))
      total = last.line;
  }
  if (total != 0 || (rows > 2 && is_total(last, above, unnamed == 1)))
    return refuse(last.line, ":-1");
  if (rows > 1 &&
      (first.label == Label::kTotal || (rows > 2 && is_total(first, below_first, unnamed == 1))))
    return refuse(first.line, "1:");
  return absl::OkStatus();
}

}  // namespace warpfold::formats
