#include "client/formats/layout.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/formats/sample.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

absl::Status Changed() { return Invalid("it changed while it was read"); }

bool HasNumbers(const SampleRow& row) { return row.numbers > 0; }

absl::Status Misfit(const SampleRow& row, const SampleRow& other, std::string_view advice) {
  return Invalid("line {}, column {}: the row has {} cell{}, but line {} has {}; {}",
                 row.start.line, std::min(row.size(), other.size()) + 1, row.size(),
                 row.size() == 1 ? "" : "s", other.start.line, other.size(), advice);
}

// The table that a sample shows. It has at least one row.
class Reading {
 public:
  explicit Reading(Sample sample) : sample_(std::move(sample)) {
    FindNotes();
    FindNumbers();
    if (has_numbers_) {
      FindNumberColumns();
      FindHeader();
    } else {
      header_ = first_;
    }
  }

  // The greatest is that of the right separator.
  auto Merit() const {
    const SampleRow& first = Row(first_);
    const bool splits = first.size() > 1;
    int64_t rows = MeritAbove();
    bool has_words = false;
    bool pads_commas = true;  // As a tab does in "a,\tb".
    for (const SampleRow& row : RowsFrom(first_)) {
      rows += !row.Fits(first) ? -1 : splits || row.numbers > 0 ? 1 : 0;
      has_words |= row.words > 0;
      pads_commas &= row.has_loose_comma;
    }
    const bool plausible = sample_.separator == ',' || (splits && !pads_commas);
    // Tabs or semicolons in every row are no accident, even if a comma would cut a number out of a
    // cell such as 1.234,5.
    const bool throughout =
        (sample_.separator == '\t' || sample_.separator == ';') && first.filled > 1 &&
        !first.starts_empty &&
        std::ranges::all_of(sample_.rows, [&](const SampleRow& row) { return row.Fits(first); });
    return std::tuple(plausible, throughout || (has_numbers_ && rows > 0), has_numbers_ || splits,
                      throughout, rows, !has_words);
  }

  absl::StatusOr<Layout> ToLayout(Text& text) const;

 private:
  const SampleRow& Row(size_t index) const { return sample_.rows[index]; }
  std::span<const SampleRow> RowsFrom(size_t index) const {
    return std::span(sample_.rows).subspan(index);
  }

  int64_t MeritAbove() const;
  void FindNotes();
  void FindNumbers();
  void FindNumberColumns();
  void FindHeader();
  std::optional<size_t> WordAboveNumbers(const SampleRow& row) const;
  absl::Status CheckHeader(Text& text) const;
  absl::Status CheckNoHeader() const;
  absl::Status CheckTitle() const;
  absl::StatusOr<std::vector<std::string>> ReadCells(Text& text, const SampleRow& row) const;
  absl::StatusOr<std::vector<std::string>> ReadHeadings(Text& text) const;

  Sample sample_;
  size_t notes_ = 0;  // How many rows at the top are surely neither header nor data.
  bool has_numbers_ = false;
  size_t first_ = 0;  // The first row of the table's width that has a number, if any has.
  size_t top_ = 0;    // The first of the rows that fit it and lie right above it.
  std::vector<bool> number_columns_;
  std::optional<size_t> header_;
};

// What the rows above the first numbers add to the count of rows that fit. Any line fits a table of
// one column as a word, so words below its heading speak against the separator. Numbers that it
// hides outweigh a row that it reads.
int64_t Reading::MeritAbove() const {
  int64_t rows = 0;
  for (size_t i = 0; i < first_; ++i) {
    if (Row(i).hides_numbers) {
      rows -= 2;
    } else if (i >= header_.value_or(top_)) {
      rows += Row(first_).size() == 1 && Row(i).words > 0 && i != header_ ? -1 : 1;
    }
  }
  return rows;
}

// Notes such as "Year,2020" can be as wide as the table. They show by the header below them, if
// they are much shorter than it, are prose where it is not, or cannot be data for their first
// words.
void Reading::FindNotes() {
  bool all_short = true;
  bool all_prose = true;
  for (size_t i = 1; i < sample_.rows.size() && Row(i - 1).kinds[0] == Token::kWord; ++i) {
    all_short &= Row(i - 1).filled <= 2;
    all_prose &= Row(i - 1).is_prose;
    const SampleRow& row = Row(i);
    const std::span<const SampleRow> below = RowsFrom(i + 1);
    if (row.words < 2 || row.words < row.filled || !std::ranges::any_of(below, HasNumbers))
      continue;
    const bool numbers_lead = std::ranges::none_of(
        below, [](const SampleRow& other) { return other.kinds[0] == Token::kWord; });
    if ((all_short && row.words > 2) || (all_prose && !row.is_prose) ||
        (numbers_lead && (row.follows_gap || HasNumbers(Row(0))))) {
      notes_ = i;
      return;
    }
  }
}

void Reading::FindNumbers() {
  has_numbers_ = std::ranges::any_of(sample_.rows, HasNumbers);
  const auto counts = [this](const SampleRow& row) { return HasNumbers(row) || !has_numbers_; };
  std::map<size_t, size_t> votes;
  for (const SampleRow& row : RowsFrom(notes_)) votes[row.size()] += counts(row) ? 1 : 0;
  size_t most = 0;
  for (size_t i = notes_; i < sample_.rows.size(); ++i) {
    if (!counts(Row(i)) || votes[Row(i).size()] <= most) continue;
    most = votes[Row(i).size()];
    first_ = i;
  }
  // A row that lacks the separator at the end of the others is one of them.
  while (has_numbers_ && first_ > 0 && counts(Row(first_ - 1)) &&
         Row(first_ - 1).Fits(Row(first_))) {
    --first_;
  }
  top_ = first_;
}

void Reading::FindNumberColumns() {
  std::vector<int> lead(Row(first_).size());  // Of numbers over words.
  std::vector<bool> seen(lead.size());
  for (const SampleRow& row : RowsFrom(first_)) {
    for (size_t i = 0; i < std::min(row.size(), lead.size()); ++i) {
      lead[i] += row.kinds[i] > Token::kWord ? 1 : row.kinds[i] == Token::kWord ? -1 : 0;
      seen[i] = seen[i] || row.kinds[i] > Token::kWord;
    }
  }
  for (size_t i = 0; i < lead.size(); ++i) number_columns_.push_back(seen[i] && lead[i] >= 0);
}

std::optional<size_t> Reading::WordAboveNumbers(const SampleRow& row) const {
  for (size_t i = 0; i < std::min(row.size(), number_columns_.size()); ++i) {
    if (row.kinds[i] == Token::kWord && number_columns_[i]) return i;
  }
  return std::nullopt;
}

// Of the rows that have a word above numbers, the header is the first with the most words. Above it
// may be titles and names of groups of columns, and below it rows whose numbers are all missing.
void Reading::FindHeader() {
  const SampleRow& first = Row(first_);
  const bool counts = first.counts_from_zero || first.counts_years;
  const bool numbers_are_headings = WordAboveNumbers(first)
                                        ? counts || first.infinities == first.numbers
                                        : counts && first.starts_empty;
  if (numbers_are_headings && first_ + 1 < sample_.rows.size() &&
      std::ranges::none_of(std::span(sample_.rows).first(first_),
                           [&](const SampleRow& row) { return row.filled >= first.filled; })) {
    header_ = first_;
    return;
  }
  for (; top_ > notes_ && !(header_ && Row(top_).follows_gap); --top_) {
    const SampleRow& row = Row(top_ - 1);
    if (row.numbers > 0 || !row.Fits(first)) break;
    if (WordAboveNumbers(row) && (!header_ || row.words >= Row(*header_).words)) header_ = top_ - 1;
  }
}

absl::Status Reading::CheckHeader(Text& text) const {
  if (*header_ + 1 >= first_) return absl::OkStatus();
  const SampleRow& below = Row(*header_ + 1);
  const std::optional<size_t> column = WordAboveNumbers(below);
  if (!column) return absl::OkStatus();
  WARPFOLD_TRY_ASSIGN(const std::vector<std::string> cells, ReadCells(text, below));
  return Invalid(
      "line {}, column {}: '{}' is not a number; if that row is the header, start line {} with "
      "'# ', and if not, correct or remove it",
      below.start.line, *column + 1, Abridge(cells[*column]), Row(*header_).start.line);
}

absl::Status Reading::CheckNoHeader() const {
  const SampleRow& first = Row(first_);
  if (top_ > 0 && !Row(top_).follows_gap) {
    const SampleRow& above = Row(top_ - 1);
    if (above.size() > 1) return Misfit(first, above, "if that is a title, start it with '# '");
    if (sample_.separator == ',' && first.size() == 2) {
      return Misfit(
          first, above,
          "if the commas are decimal, put the line 'sep=;' first, and if that is a title, "
          "start it with '# '");
    }
  }
  if (first_ + 1 == sample_.rows.size()) return absl::OkStatus();
  const SampleRow& second = Row(first_ + 1);
  std::optional<size_t> column = WordAboveNumbers(first);
  if ((first.counts_years && !second.counts_years) ||
      (first.counts_from_zero && std::ranges::count(second.kinds, Token::kFloat) > 0)) {
    column = std::ranges::find(first.kinds, Token::kNatural) - first.kinds.begin();
  }
  if (!column) return absl::OkStatus();
  return Invalid(
      "line {}, column {}: the row may be a header or data; if it is the header, start it with "
      "'# ', and if not, put a header above it",
      first.start.line, *column + 1);
}

// Neither the header nor what is left out above the table may look like data.
absl::Status Reading::CheckTitle() const {
  for (const SampleRow& row : std::span(sample_.rows).first(header_ ? *header_ + 1 : top_)) {
    if (!row.hides_numbers) continue;
    return Invalid(
        "line {}, column 1: the row is all numbers, but is not split like the rows below it; if it "
        "is not data, start it with '# '",
        row.start.line);
  }
  for (const SampleRow& row : std::span(sample_.rows).first(header_.value_or(top_))) {
    if (row.numbers == 0 || (header_ && row.words > 0)) continue;
    return Misfit(row, Row(first_), "if it is not data, start it with '# '");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> Reading::ReadCells(Text& text,
                                                            const SampleRow& row) const {
  RecordReader reader(text, sample_.separator, row.start);
  WARPFOLD_TRY_ASSIGN(const Record* record, reader.Next());
  if (record == nullptr || record->fields.size() != row.size()) return Changed();
  std::vector<std::string> cells;
  cells.reserve(row.size());
  for (const Field& field : record->fields) cells.push_back(Decode(field));
  return cells;
}

// Those of the header, or else of a comment that fits the rows below it, as NumPy writes one.
absl::StatusOr<std::vector<std::string>> Reading::ReadHeadings(Text& text) const {
  if (header_) return ReadCells(text, Row(*header_));
  std::vector<std::string> headings;
  if (!sample_.comment || top_ > 0) return headings;
  RecordReader reader(text, sample_.separator, *sample_.comment);
  WARPFOLD_TRY_ASSIGN(const Record* record, reader.Next());
  if (record == nullptr) return Changed();
  const bool spaces = sample_.separator == kSpaces;
  const std::string separators = spaces ? " \t" : std::string(1, sample_.separator);
  const std::string line(record->text.substr(std::min<size_t>(record->text.size(), 1)));
  for (const auto part : absl::StrSplit(line, absl::ByAnyChar(separators))) {
    const std::string heading(absl::StripAsciiWhitespace(part));
    if (!spaces || !heading.empty()) headings.push_back(Decode(heading));
    if (headings.size() > Row(first_).size()) break;
  }
  if (headings.size() != Row(first_).size()) headings.clear();
  return headings;
}

absl::StatusOr<Layout> Reading::ToLayout(Text& text) const {
  const SampleRow& first = Row(first_);
  Layout layout = {.separator = sample_.separator,
                   .least_cells = header_ ? Row(*header_).filled : first.size(),
                   .body = header_ ? Row(*header_).end : Row(top_).start};
  const bool lone_row =
      sample_.complete && sample_.rows.size() == 1 && first.kinds[0] != Token::kWord && !header_;
  const SampleRow& widest = header_ ? Row(*header_) : first;
  if (widest.size() <= kMaxColumns) {
    WARPFOLD_TRY_ASSIGN(layout.headings, ReadHeadings(text));
  } else if (!lone_row) {
    return Invalid("line {} has {} cells, over the limit of {} columns", widest.start.line,
                   widest.size(), kMaxColumns);
  }
  if (layout.headings.empty()) {
    WARPFOLD_TRY(CheckNoHeader());
    layout.is_list = lone_row && first.size() > 1;
    layout.headings.resize(layout.is_list ? 1 : first.size());
  } else if (header_) {
    WARPFOLD_TRY(CheckHeader(text));
  }
  WARPFOLD_TRY(CheckTitle());
  return layout;
}

}  // namespace

absl::StatusOr<Layout> FindLayout(Text& text) {
  // Excel takes a first line such as "sep=;" for the separator. A line end splits nothing.
  RecordReader lines(text, '\n');
  const absl::StatusOr<const Record*> top = lines.Next();
  const std::string_view line = top.ok() && *top != nullptr ? (*top)->text : "";
  const bool stated = line.size() == 5 && line.starts_with("sep=") && line[4] != '"';

  std::optional<Reading> best;
  absl::Status failure;
  for (const char separator : stated ? line.substr(4) : kSeparators) {
    Sample sample = Sample::Take(text, separator, stated ? lines.position() : Position());
    failure.Update(sample.status);
    if (sample.rows.empty()) continue;
    Reading reading(std::move(sample));
    if (!best || reading.Merit() > best->Merit()) best = std::move(reading);
  }
  if (best) return best->ToLayout(text);
  return failure.ok() ? Invalid("it is empty: it has only blank lines and comments") : failure;
}

}  // namespace warpfold::formats
