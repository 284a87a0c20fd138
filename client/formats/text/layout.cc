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
  std::tuple<int64_t, bool, int64_t> merit;  // Rows of that width, any numbers, few miscuts.
  absl::Status status;
};

absl::Status ReadLines(const Content& content, TextOptions options, std::vector<Line>& lines) {
  options.quotes = options.quotes.value_or(true);  // A title may hold any quotes.
  RowByRow next;
  WARPFOLD_ASSIGN_OR_RETURN(next.read, ReadRows(content, options));
  std::vector<std::string> comment;
  for (size_t bytes = 0; lines.size() < (bytes > 4 << 20 ? 3 : 256);) {
    WARPFOLD_ASSIGN_OR_RETURN(const Row* row, next());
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

// Whether a cell seems to hold another delimiter.
bool IsMiscut(const std::string& cell) {
  const bool is_digits = cell.find_first_not_of("0123456789-, ") == std::string::npos;
  return cell.ends_with(',') || cell.find_first_of(is_digits ? " " : "\t;|") != std::string::npos;
}

Sample TakeSample(const Content& content, const TextOptions& options, char delimiter) {
  Sample sample = {options};
  sample.options.delimiter = delimiter;
  sample.status = ReadLines(content, sample.options, sample.lines);
  std::map<size_t, std::pair<int64_t, int64_t>> votes;  // Of rows with numbers, and of all.
  int64_t miscuts = 0;
  bool divided = false;  // Whether a lone column has spaces in a number, or commas in its heading.
  const std::span<const Line> lines = sample.lines;
  const bool has_title = lines.size() > 2 && lines[0].words > 0 && lines[1].follows_gap;
  for (const Line& line : lines.subspan(has_title && lines[1].numbers == 0 ? 1 : 0)) {
    votes[line.cells.size()].first += line.numbers > 0 ? 1 : 0;
    ++votes[line.cells.size()].second;
    miscuts += line.numbers > 0 ? std::ranges::count_if(line.cells, IsMiscut) : 0;
    const char divider = line.numbers > 0 ? (options.thousands == ' ' ? '\0' : ' ')
                                          : (delimiter == '\t' ? ',' : '\0');
    divided |= divider != 0 && line.cells[0].find(divider) != std::string::npos;
  }
  for (const auto& [width, count] : votes) {
    if (sample.width == 0 || count >= votes[sample.width]) sample.width = width;
  }
  // Any line is one cell, and most have spaces, so there only numbers and one heading count. The
  // comma stands for a lone column, or the tab if commas are part of numbers.
  auto [with_numbers, rows] = votes[sample.width];
  const char lone = options.decimal == ',' || options.thousands == ',' ? '\t' : ',';
  if (sample.width == 1 || delimiter == ' ') rows = std::min(rows, with_numbers + 1);
  if (sample.width == 1 && (delimiter != lone || divided)) rows = 0;
  sample.merit = {rows, with_numbers > 0, -miscuts};
  return sample;
}

// Whether its numbers count up from 0, or are years, as headings do.
bool Counts(const Line& line) {
  uint64_t count = 0;
  bool from_zero = true, years = true;
  for (const Number& value : line.values) {
    if (!value.is_number()) continue;
    from_zero &= value.kind == Number::kInteger && value.bits == count++;
    years &= value.bits >= 1800 && value.bits <= 2100;
  }
  return count > 0 && (from_zero || years);
}

// Whether a row that is not plainly a header may yet be that of the rows below it.
bool MayHead(const Line& line, std::span<const Line> below) {
  for (size_t i = 0; i < line.cells.size(); ++i) {
    if (line.Is(i, Number::kWord) && !absl::ascii_isdigit(line.cells[i][0])) return true;
  }
  if (below.empty()) return false;
  if (line.cells[0].empty() && !below[0].cells[0].empty()) return true;
  if (!Counts(line)) return false;
  if (line.cells.size() > 1) return line.numbers > 1 && !Counts(below[0]);
  return std::ranges::none_of(below, [](const Line& row) { return row.Is(0, Number::kInteger); });
}

// Whether another delimiter may split it into numbers.
bool IsDigits(const Line& line) {
  const std::string text = absl::StrJoin(line.cells, " ");
  return std::ranges::any_of(text, absl::ascii_isdigit) &&
         text.find_first_not_of("0123456789+-.,;|eNAna\t \"") == std::string::npos;
}

// Whether a cell starts like a word, and not like $12 or 5 kg.
bool HasHeading(const Line& line) {
  return std::ranges::any_of(line.cells, [](const std::string& cell) {
    const auto first = std::ranges::find_if(cell, absl::ascii_isalnum);
    return first == cell.end() ? !cell.empty() : absl::ascii_isalpha(*first);
  });
}

class Finder {
 public:
  explicit Finder(const Sample& sample)
      : lines_(sample.lines),
        width_(sample.width),
        stated_(sample.options.header),
        layout_{sample.options} {
    layout_.holds_numbers.resize(width_);
    for (const Line& line : lines_) {
      if (line.cells.size() != width_) continue;
      layout_.least_width = std::max(layout_.least_width, line.filled);
      has_numbers_ |= line.numbers > 0;
      for (size_t i = 0; i < width_ && line.numbers > 0; ++i) {
        if (!line.Is(i, Number::kMissing)) layout_.holds_numbers[i] = line.values[i].is_number();
      }
    }
  }

  absl::StatusOr<Layout> Find() {
    size_t start = 0;
    while (start + 1 < lines_.size() && IsTitle(lines_[start], lines_[start + 1])) ++start;
    const Line& top = lines_[start];
    const std::span<const Line> below = lines_.subspan(start + 1);
    for (const Line& title : lines_.first(start)) WARPFOLD_RETURN_IF_ERROR(CheckTitle(title, top));

    const bool may_head = Heads(top) || MayHead(top, below);
    // pandas writes ,0,1 above an index.
    const bool tops_index = top.cells[0].empty() && top.words == 0 && Counts(top) &&
                            !below.empty() &&
                            (below[0].cells[0] == "0" || below[0].Is(0, Number::kWord));
    const bool is_plain = Heads(top) ? HasHeading(top) : tops_index;
    // As numpy.savetxt writes a header.
    const bool commented = !Heads(top) && top.comment.size() >= layout_.least_width &&
                           top.comment.size() <= width_ && !(may_head && stated_ == true);
    const bool is_header = !commented && stated_.value_or(may_head);
    if (may_head && !is_plain && !stated_) {
      layout_.doubt = Invalid(
          "line {} may be the header or data; give --header or --no-header, or --skip-rows if the "
          "table starts further down",
          top.line);
    }
    if (is_header && !stated_ && !below.empty())
      WARPFOLD_RETURN_IF_ERROR(CheckFirstRow(top, below[0]));
    layout_.options.skip_rows = is_header ? top.last_line : top.line - 1;

    std::vector<std::string>& names = layout_.headings;
    if (is_header || commented) names = is_header ? top.cells : top.comment;
    if (commented || (is_header && names[0].size() > 1))
      names[0] =
          std::string(Trim(std::string_view(names[0]).substr(names[0].starts_with('#') ? 1 : 0)));
    layout_.is_list = names.empty() && width_ > 1 && below.empty() && top.words == 0;
    names.resize(layout_.is_list ? 1 : std::min(names.empty() ? width_ : names.size(), width_));
    if (names.size() <= kMaxColumns) return layout_;
    return Invalid("line {} is over the limit of {} columns", top.line, kMaxColumns);
  }

 private:
  bool Fits(const Line& line) const {
    return line.filled <= width_ && line.cells.size() >= layout_.least_width;
  }

  // It has no number, and a word above numbers if there are any, or an empty cell above an index.
  bool Heads(const Line& line) const {
    bool found =
        !has_numbers_ || (line.cells[0].empty() && std::cmp_equal(line.words + 1, line.filled));
    for (size_t i = 0; i < width_; ++i)
      found |= layout_.holds_numbers[i] && line.Is(i, Number::kWord);
    return found && Fits(line) && line.numbers == 0 && line.words > 0;
  }

  bool IsTitle(const Line& line, const Line& next) const {
    if (!Fits(line) || (line.filled == 1 && layout_.least_width > 1 && stated_ != false))
      return true;
    const bool is_prose = line.is_prose && !next.is_prose;
    const bool stands_apart = next.follows_gap && !lines_.back().follows_gap;
    return has_numbers_ && Heads(next) &&
           (line.numbers == 0 ? is_prose || stands_apart : is_prose && stands_apart);
  }

  // What is left out must be neither data, nor the header of a table that seems to have none.
  absl::Status CheckTitle(const Line& line, const Line& top) const {
    const auto is_one_number = [this](const Line& row) {
      return ParseNumber(absl::StrJoin(row.cells, std::string(1, layout_.options.delimiter)))
          .is_number();
    };
    const bool joins = is_one_number(line) || (line.cells.size() == 1 && is_one_number(top));
    const bool adjoins = &line + 1 == &top && !top.follows_gap && !Heads(top);
    const bool may_head =
        adjoins && (joins || (line.cells.size() > 1 && !(stated_ == true && Fits(line))));
    // As in "Sales, 2024", a number may be part of a sentence.
    const bool stands_apart =
        &line == lines_.data() && &line + 1 == &top && top.follows_gap && Heads(top);
    const bool is_prose = layout_.options.delimiter == ' '
                              ? line.words > 0 && stands_apart && !Fits(line)
                              : line.is_prose && !top.is_prose && (stands_apart || !Fits(line));
    if ((line.numbers == 0 || is_prose) && !IsDigits(line) && !may_head) return absl::OkStatus();
    return Invalid(
        "line {} may belong to the table that seems to start at line {}; if not, give --skip-rows "
        "{}{}",
        line.line, top.line, top.line - 1,
        joins ? ", and if each row is one number, --decimal or --thousands" : "");
  }

  // R writes a row's name with no heading above it.
  absl::Status CheckFirstRow(const Line& header, const Line& row) const {
    const bool has_name = row.is_named && row.cells.size() > header.cells.size();
    const bool heads_too = has_numbers_ && Heads(row) && !row.cells[0].empty();
    if (!has_name && (!heads_too || row.cells == header.cells)) return absl::OkStatus();
    return Invalid(
        "line {} does not fit the header above it; give --skip-rows {} if the table starts there, "
        "--header --rows 1: to leave it out, or {}",
        row.line, row.line - 1, has_name ? "--header to take it" : "--na for what is missing");
  }

  std::span<const Line> lines_;
  size_t width_;
  std::optional<bool> stated_;  // Whether there is a header.
  bool has_numbers_ = false;
  Layout layout_;
};

}  // namespace

absl::StatusOr<Layout> FindLayout(const Content& content, std::string_view start,
                                  TextOptions options) {
  if (start.starts_with("sep=") && start.find_first_of("\r\n") == 5) {  // As Excel reads it.
    if (options.delimiter == 0) options.delimiter = start[4];
    options.skip_rows = std::max<int64_t>(options.skip_rows, 1);
  }
  const std::string usual = options.thousands == ' ' ? "\t;|," : "\t;|, ";
  Sample best;
  for (const char delimiter : options.delimiter != 0 ? std::string(1, options.delimiter) : usual) {
    Sample sample = TakeSample(content, options, delimiter);
    if (best.options.delimiter == 0 || (sample.width > 0 && sample.merit > best.merit))
      best = std::move(sample);
  }
  WARPFOLD_RETURN_IF_ERROR(best.status);
  if (best.width == 0) return Invalid("it is empty, but for blank, skipped and comment lines");
  return Finder(best).Find();
}

}  // namespace warpfold::formats
