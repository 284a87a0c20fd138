// Finds the table among the first rows of a text file.

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "client/formats/catalog.h"
#include "client/formats/text/rows.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

bool HasAny(std::string_view text, const char* of) { return text.find_first_of(of) < text.size(); }

// A row that owns its cells, in place of `fields`, and what they are like.
struct Line : Row {
  Line(const Row& row, const TextOptions& options) : Row(row) {
    for (const auto& [cell, padded, quoted] : fields) {
      is_named |= fields[0].quoted && !quoted && !padded.empty();
      const Number& value = values.emplace_back(ParseNumber(cells.emplace_back(cell), options.na));
      if (value.kind == Number::kWord) {
        const auto* const first = std::ranges::find_if(cell, absl::ascii_isalnum);
        has_heading |= first == cell.end() || absl::ascii_isalpha(*first);
        has_label |= !absl::ascii_isdigit(cell[0]);
        ++words;
      } else if (std::isfinite(value.ToDouble('.'))) {  // "inf" may be a heading.
        const bool is_count = value.kind == Number::kInteger && !value.negative;
        from_zero &= is_count && value.magnitude == numbers;
        are_years &= is_count && value.magnitude >= 1800 && value.magnitude <= 2100;
        ++numbers;
      }
    }
    text = absl::StrJoin(cells, std::string(1, options.delimiter));
    is_prose = words > 0 && filled > 1 && fields[1].padded.starts_with(' ');
  }

  bool Is(size_t i, Number::Kind kind) const { return i < values.size() && values[i].kind == kind; }
  // Whether its numbers count up from 0, or are years, as headings do.
  bool Counts() const { return numbers > 0 && (from_zero || are_years); }

  std::string text;
  std::vector<std::string> cells, comment;  // Its own, and those of a comment right above it.
  std::vector<Number> values;
  size_t numbers = 0, words = 0;
  bool has_label = false;    // One of its words is not like 2020-01-31.
  bool has_heading = false;  // One is not like $12 either.
  bool is_prose = false;     // A space follows its first delimiter.
  bool is_named = false;     // Its first cell is quoted, and not every one is.
  bool from_zero = true, are_years = true;
};

// Whether a cell seems to hold another delimiter.
bool IsMiscut(const std::string& cell) {
  const bool is_digits = HasOnly(cell, "0123456789-, ");
  return cell.ends_with(',') || HasAny(cell, is_digits ? " " : "\t;|");
}

// The first rows as one delimiter splits them, and the layout that they show.
struct Sample : Layout {
  enum Role : uint8_t { kData, kEither, kHeader };

  absl::Status Read(const Content& content) {
    TextOptions lenient = options;
    lenient.quotes = options.quotes.value_or(true);  // A title may hold any quotes.
    const RowReader next = ReadRows(content, lenient);
    std::vector<std::string> comment;
    for (size_t bytes = 0; lines.size() < (bytes > 4 << 20 ? 3 : 256);) {
      WARPFOLD_ASSIGN_OR_RETURN(const Row* row, next());
      if (row == nullptr) break;
      Line line(*row, options);
      bytes += line.text.size() + 8 * line.cells.size();
      if (line.is_comment && line.cells[0] == "#") line.cells.erase(line.cells.begin());
      line.comment = std::exchange(comment, line.is_comment ? line.cells : decltype(comment)());
      if (!line.is_comment) lines.push_back(std::move(line));
    }
    return absl::OkStatus();
  }

  // Finds the width and the merit.
  void Vote() {
    has_title =
        lines.size() > 2 && lines[0].words > 0 && lines[1].follows_gap && lines[1].numbers == 0;
    std::map<size_t, std::pair<int64_t, int64_t>> votes;  // Of rows with numbers, and of all.
    int64_t miscuts = 0;
    bool divided = false;  // A lone column has spaces in a number, or commas in its heading.
    for (const Line& line : std::span(lines).subspan(has_title ? 1 : 0)) {
      votes[line.cells.size()].first += line.numbers > 0 ? 1 : 0;
      ++votes[line.cells.size()].second;
      miscuts += line.numbers > 0 ? std::ranges::count_if(line.cells, IsMiscut) : 0;
      divided |= line.numbers > 0 ? options.thousands != ' ' && HasAny(line.cells[0], " ")
                                  : options.delimiter == '\t' && HasAny(line.cells[0], ",");
    }
    for (const auto& [cells, count] : votes) {
      if (count >= votes[width]) width = cells;
    }
    // Any line is one cell, and most have spaces, so there only numbers and one heading count. The
    // comma stands for a lone column, or the tab if commas are part of numbers.
    auto [with_numbers, rows] = votes[width];
    const char lone = options.decimal == ',' || options.thousands == ',' ? '\t' : ',';
    if (width == 1 || options.delimiter == ' ') rows = std::min(rows, with_numbers + 1);
    if (width == 1 && (options.delimiter != lone || divided)) rows = 0;
    merit = {rows, with_numbers > 0, -miscuts};
  }

  // Finds what the rows of that width have in common.
  void Survey() {
    holds_numbers.resize(width);
    for (const Line& line : lines) {
      if (line.cells.size() != width) continue;
      least_width = std::max(least_width, line.filled);
      has_numbers |= line.numbers > 0;
      for (size_t i = 0; i < width && line.numbers > 0; ++i) {
        if (!line.Is(i, Number::kMissing)) holds_numbers[i] = line.values[i].is_number();
      }
    }
  }

  absl::StatusOr<Layout> Find() {
    if (width == 0) return Invalid("it is empty, but for blank, skipped and comment lines");
    Survey();
    size_t start = 0;
    while (start + 1 < lines.size() && IsTitle(lines[start], lines[start + 1])) ++start;
    const Line& top = lines[start];
    const std::span<const Line> below = std::span(lines).subspan(start + 1);
    for (size_t i = 0; i < start; ++i) WARPFOLD_RETURN_IF_ERROR(CheckTitle(lines[i], top));

    const Role role = RoleOf(top, below);
    if (role == kEither && !options.header) {
      doubt = Invalid(
          "line {} may be the header or data; give --header or --no-header, or --skip-rows if the "
          "table starts further down",
          top.line);
    }
    // As numpy.savetxt writes a header.
    const bool commented = !Heads(top) && (role == kData || options.header != true) &&
                           top.comment.size() >= least_width && top.comment.size() <= width;
    const bool is_header = !commented && options.header.value_or(role != kData);
    if (is_header && !options.header && !below.empty())
      WARPFOLD_RETURN_IF_ERROR(CheckFirstRow(top, below[0]));
    options.skip_rows = is_header ? top.last_line : top.line - 1;

    if (is_header || commented) headings = is_header ? top.cells : top.comment;
    is_list = headings.empty() && width > 1 && below.empty() && top.words == 0;
    if (is_list) width = least_width = 1;
    if (headings.empty() || headings.size() > width) headings.resize(width);
    if (headings[0].starts_with('#') && headings[0] != "#")
      headings[0] = std::string(Trim(headings[0].erase(0, 1)));
    if (headings.size() <= kMaxColumns) return Layout(*this);
    return Invalid("line {} is over the limit of {} columns", top.line, kMaxColumns);
  }

  bool Fits(const Line& row) const {
    return row.filled <= width && row.cells.size() >= least_width;
  }

  // It has no number, and a word above numbers if there are any, or an empty cell above an index.
  bool Heads(const Line& line) const {
    bool found = !has_numbers || (line.cells[0].empty() && line.words + 1 == line.filled);
    for (size_t i = 0; i < width; ++i) found |= holds_numbers[i] && line.Is(i, Number::kWord);
    return found && Fits(line) && line.numbers == 0 && line.words > 0;
  }

  Role RoleOf(const Line& top, std::span<const Line> below) const {
    if (Heads(top)) return top.has_heading ? kHeader : kEither;
    if (top.has_label) return kEither;
    if (below.empty()) return kData;
    if (top.cells[0].empty() && !below[0].cells[0].empty()) {  // pandas writes ,0,1 above an index.
      const bool is_index = below[0].cells[0] == "0" || below[0].Is(0, Number::kWord);
      return is_index && top.Counts() && top.words == 0 ? kHeader : kEither;
    }
    const auto is_integer = [](const Line& line) { return line.Is(0, Number::kInteger); };
    const bool differs = top.cells.size() > 1 ? top.numbers > 1 && !below[0].Counts()
                                              : std::ranges::none_of(below, is_integer);
    return top.Counts() && differs ? kEither : kData;
  }

  bool IsTitle(const Line& line, const Line& next) const {
    const bool is_lone = line.filled == 1 && least_width > 1 && options.header != false;
    const bool stands_apart = line.numbers == 0 && next.follows_gap && !lines.back().follows_gap;
    const bool stands_out = stands_apart || (line.is_prose && !next.is_prose);
    return !Fits(line) || is_lone || (stands_out && has_numbers && Heads(next));
  }

  // What is left out must be neither data, nor the header of a table that seems to have none.
  absl::Status CheckTitle(const Line& line, const Line& top) const {
    // As in "Sales, 2024", a number may be part of a sentence.
    const bool stands_apart = has_title && &top == &lines[1] && Heads(top);
    const bool is_sentence = options.delimiter == ' '
                                 ? stands_apart && !Fits(line)
                                 : line.is_prose && !top.is_prose && (stands_apart || !Fits(line));
    // Another delimiter may split it into numbers.
    const bool is_digits =
        HasAny(line.text, "0123456789") && HasOnly(line.text, "0123456789+-.,;|eNAna\t \"");
    const bool may_be_data = is_digits || (line.numbers > 0 && !is_sentence);
    const bool joins = ParseNumber(line.text).is_number() ||
                       (line.cells.size() == 1 && ParseNumber(top.text).is_number());
    const bool may_head =
        &line + 1 == &top && !top.follows_gap && !Heads(top) &&
        (joins || (line.cells.size() > 1 && !(options.header == true && Fits(line))));
    if (!may_be_data && !may_head) return absl::OkStatus();
    return Invalid(
        "line {} may belong to the table that seems to start at line {}; if not, give --skip-rows "
        "{}{}",
        line.line, top.line, top.line - 1,
        joins ? ", and if each row is one number, --decimal or --thousands" : "");
  }

  // R writes a row's name with no heading above it.
  absl::Status CheckFirstRow(const Line& header, const Line& row) const {
    const bool has_name = row.is_named && row.cells.size() > header.cells.size();
    const bool heads_too = has_numbers && Heads(row) && !row.cells[0].empty();
    if (!has_name && (!heads_too || row.cells == header.cells)) return absl::OkStatus();
    return Invalid(
        "line {} does not fit the header above it; give --skip-rows {} if the table starts there, "
        "--header --rows 1: to leave it out, or {}",
        row.line, row.line - 1, has_name ? "--header to take it" : "--na for what is missing");
  }

  std::vector<Line> lines;
  absl::Status status;  // Of reading them.
  size_t width = 0;     // That of most rows with numbers, or if none has any, of most rows.
  std::tuple<int64_t, bool, int64_t> merit;  // Rows of that width, any numbers, few miscuts.
  bool has_title = false;  // A blank row sets the first line off from one with no number.
  bool has_numbers = false;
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
    Sample sample = {{options}};
    sample.options.delimiter = delimiter;
    sample.status = sample.Read(content);
    sample.Vote();
    if (best.options.delimiter == 0 || (sample.width > 0 && sample.merit > best.merit))
      best = std::move(sample);
  }
  return best.status.ok() ? best.Find() : best.status;
}

}  // namespace warpfold::formats
