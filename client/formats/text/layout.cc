#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "client/formats/catalog.h"
#include "client/formats/text/number.h"
#include "client/formats/text/rows.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

struct Line : Row {
  bool Is(size_t i, Number::Kind kind) const { return i < values.size() && values[i].kind == kind; }

  std::vector<std::string> cells;  // In place of `fields`.
  std::vector<Number> values;
  std::vector<std::string> comment;  // The one above it.
  int64_t numbers = 0, words = 0;
  bool is_prose = false;  // A space follows its first delimiter.
  bool is_named = false;  // Its first cell is quoted, and not every one is.
};

// The first rows as one delimiter splits them.
struct Sample {
  TextOptions options;
  std::vector<Line> lines;
  size_t width = 0;  // That of most rows with numbers, or if none has any, of most rows.
  std::tuple<int64_t, bool, int64_t> merit;  // Rows of that width, any numbers, and few words.
  absl::Status status;
};

absl::Status ReadLines(const Content& content, TextOptions options, std::vector<Line>& lines) {
  options.quotes = options.quotes.value_or(true);  // A title may hold any quotes.
  WARPFOLD_TRY_ASSIGN(const RowReader next, ReadRows(content, options));
  std::vector<std::string> comment;
  for (size_t bytes = 0; lines.size() < (bytes > 4 << 20 ? 3 : 256);) {
    WARPFOLD_TRY_ASSIGN(const Row* row, next());
    if (row == nullptr) break;
    Line line = {*row};
    for (const Field& field : row->fields.subspan(row->is_comment && (*row)[0] == "#" ? 1 : 0)) {
      const Number value = ParseNumber(line.cells.emplace_back(Trim(field.text)), options.na);
      const bool is_inf =
          std::isinf(line.values.emplace_back(value).ToDouble('.'));  // A word, too.
      line.numbers += value.is_number() && !is_inf ? 1 : 0;
      line.words += value.kind == Number::kWord ? 1 : 0;
      line.is_named |= row->fields[0].quoted && !field.quoted && !field.text.empty();
      bytes += field.text.size() + 8;
    }
    line.is_prose = line.words > 0 && row->filled > 1 && row->fields[1].text.starts_with(' ');
    line.comment = std::exchange(comment, row->is_comment ? line.cells : decltype(comment)());
    if (!row->is_comment) lines.push_back(std::move(line));
  }
  return absl::OkStatus();
}

Sample TakeSample(const Content& content, const TextOptions& options, char delimiter) {
  Sample sample = {options};
  sample.options.delimiter = delimiter;
  sample.status = ReadLines(content, sample.options, sample.lines);
  std::map<size_t, std::pair<int64_t, int64_t>> votes;  // Of rows with numbers, and of all.
  int64_t words = 0;
  bool spaced = false;
  for (const Line& line : sample.lines) {
    votes[line.cells.size()].first += line.numbers > 0 ? 1 : 0;
    ++votes[line.cells.size()].second;
    words += line.numbers > 0 ? line.words : 0;
    spaced |= line.numbers > 0 && line.cells[0].find(' ') != std::string::npos;
  }
  for (const auto& [width, count] : votes) {
    if (sample.width == 0 || count >= votes[sample.width]) sample.width = width;
  }
  // Any line is one cell, and most have spaces, so there only numbers and one heading count. The
  // comma stands for a lone column, or the tab if commas are part of numbers.
  auto [with_numbers, rows] = votes[sample.width];
  const char lone = options.decimal == ',' || options.thousands == ',' ? '\t' : ',';
  if (sample.width == 1 || delimiter == ' ') rows = std::min(rows, with_numbers + 1);
  if (sample.width == 1 && (delimiter != lone || (spaced && options.thousands != ' '))) rows = 0;
  sample.merit = {rows, with_numbers > 0, -words};
  return sample;
}

// Whether its numbers count up from 0, or are rising years, as headings do.
bool Counts(const Line& line) {
  uint64_t count = 0, last = 1799;
  bool from_zero = true, years = line.numbers > 1;
  for (const Number& value : line.values) {
    if (!value.is_number()) continue;
    from_zero &= value.kind == Number::kInteger && value.bits == count++;
    years &= value.bits > std::exchange(last, value.bits) && value.bits <= 2100;
  }
  return count > 0 && (from_zero || years);
}

// Whether a row that is not plainly a header may yet be that of the rows below it.
bool MayHead(const Line& line, std::span<const Line> below) {
  for (size_t i = 0; i < line.cells.size(); ++i) {
    if (line.Is(i, Number::kWord) && !absl::ascii_isdigit(line.cells[i][0])) return true;
  }
  if (below.empty() || !Counts(line)) return false;
  if (line.cells.size() > 1) return line.numbers > 1 && !Counts(below[0]);
  return std::ranges::none_of(below, [](const Line& row) { return row.Is(0, Number::kInteger); });
}

// Whether another delimiter may split it into numbers.
bool IsDigits(const Line& line) {
  const std::string text = absl::StrJoin(line.cells, " ");
  return std::ranges::any_of(text, absl::ascii_isdigit) &&
         text.find_first_not_of("0123456789+-.,;|eNAna\t \"") == std::string::npos;
}

absl::StatusOr<Layout> LayoutOf(const Sample& sample) {
  const std::span<const Line> lines = sample.lines;
  const std::optional<bool> stated = sample.options.header;
  Layout layout = {.options = sample.options, .doubts_points = sample.options.delimiter == ';'};
  layout.holds_numbers.resize(sample.width);
  for (const Line& line : lines) {
    if (line.cells.size() != sample.width) continue;
    layout.least_width = std::max(layout.least_width, line.filled);
    layout.doubts_points |= std::ranges::count(line.values, ',', &Number::mark) > 0;
    for (size_t i = 0; i < sample.width && line.numbers > 0; ++i) {
      if (!line.Is(i, Number::kMissing)) layout.holds_numbers[i] = line.values[i].is_number();
    }
  }
  const auto fits = [&](const Line& line) {
    return line.filled <= sample.width && line.cells.size() >= layout.least_width;
  };
  // It has no number, and a word above numbers if there are any, or an empty cell above an index.
  const auto heads = [&](const Line& line) {
    bool found = std::ranges::count(layout.holds_numbers, true) == 0 || line.cells[0].empty();
    for (size_t i = 0; i < sample.width; ++i)
      found |= layout.holds_numbers[i] && line.Is(i, Number::kWord);
    return found && fits(line) && line.numbers == 0 && line.words > 0;
  };
  const auto is_title = [&](const Line& line, const Line& next) {
    const bool set_off =
        (line.is_prose && !next.is_prose) || (next.follows_gap && line.numbers == 0);
    return !fits(line) || (line.filled == 1 && layout.least_width > 1 && stated != false) ||
           (set_off && heads(next));
  };
  const size_t start = std::ranges::adjacent_find(lines, std::not_fn(is_title)) - lines.begin();
  const Line& top = start < lines.size() ? lines[start] : lines.back();
  const std::span<const Line> below(&top + 1, lines.data() + lines.size());
  const bool is_header = stated.value_or(heads(top) || MayHead(top, below));
  const bool is_plain = heads(top) || (top.cells[0].empty() && top.words == 0);
  const bool commented = !stated && !heads(top) && top.comment.size() >= layout.least_width &&
                         top.comment.size() <= sample.width;
  if (is_header && !stated && !commented && (!is_plain || (top.numbers == 0 && IsDigits(top)))) {
    layout.doubt = Invalid(
        "line {} may be the header or data; give --header or --no-header, or --skip-rows if the "
        "table starts further down",
        top.line);
  }
  // What is left out must be neither data, nor the header of a table that seems to have none.
  const std::string joined = absl::StrJoin(top.cells, std::string(1, layout.options.delimiter));
  for (const Line& line : std::span(lines.data(), &top)) {
    const bool joins = line.cells.size() == 1 && ParseNumber(joined).is_number();
    const bool adjoins = &line + 1 == &top && !top.follows_gap && !heads(top) && stated != true;
    if ((line.numbers == 0 || line.is_prose) && !IsDigits(line) &&
        !(adjoins && (line.cells.size() > 1 || joins)))
      continue;
    return Invalid(
        "line {} may belong to the table that seems to start at line {}; if not, give --skip-rows "
        "{}{}",
        line.line, top.line, top.line - 1,
        joins ? ", and if each row is one number, --decimal or --thousands" : "");
  }
  const bool has_header = is_header && !commented;
  const Line* body = !has_header ? &top : below.empty() ? nullptr : below.data();
  if (has_header && !stated && body != nullptr && body->cells != top.cells &&
      ((heads(*body) && std::ranges::count(layout.holds_numbers, true) > 0) ||
       (body->is_named && body->cells.size() > top.cells.size()))) {
    return Invalid(
        "line {} does not fit the header above it; give --skip-rows {} if the table starts there, "
        "--header --rows 1: to leave it out, or --header to take it",
        body->line, body->line - 1);
  }
  layout.options.skip_rows = body != nullptr ? body->line - 1 : INT64_MAX;
  std::vector<std::string>& headings = layout.headings;
  if (has_header || commented) headings = has_header ? top.cells : top.comment;
  if (!headings.empty() && headings[0].size() > 1 && headings[0][0] == '#')
    headings[0] = std::string(Trim(headings[0].substr(1)));
  layout.is_list = headings.empty() && sample.width > 1 && below.empty() && top.words == 0;
  const size_t columns = headings.empty() ? sample.width : std::min(headings.size(), sample.width);
  headings.resize(layout.is_list ? 1 : columns);
  if (headings.size() <= kMaxColumns) return layout;
  return Invalid("line {} is over the limit of {} columns", top.line, kMaxColumns);
}

}  // namespace

absl::StatusOr<Layout> FindLayout(const Content& content, std::string_view start,
                                  TextOptions options) {
  if (start.starts_with("sep=") && start.find_first_of("\r\n") == 5) {  // As Excel reads it.
    if (options.delimiter == 0) options.delimiter = start[4];
    options.skip_rows = std::max<int64_t>(options.skip_rows, 1);
  }
  const std::string usual = options.thousands == ' ' ? "\t;|," : "\t;|, ";
  std::optional<Sample> best;
  for (const char delimiter : options.delimiter != 0 ? std::string(1, options.delimiter) : usual) {
    Sample sample = TakeSample(content, options, delimiter);
    if (!best || (sample.width > 0 && sample.merit > best->merit)) best = std::move(sample);
  }
  WARPFOLD_TRY(best->status);
  if (best->width == 0) return Invalid("it is empty, but for blank, skipped and comment lines");
  return LayoutOf(*best);
}

}  // namespace warpfold::formats
