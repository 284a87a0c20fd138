// The rows of a text file, as Arrow's parser splits them, and where its table is.

#ifndef WARPFOLD_CLIENT_FORMATS_TEXT_ROWS_H_
#define WARPFOLD_CLIENT_FORMATS_TEXT_ROWS_H_

#include "client/formats/io/content.h"
#include "client/formats/text/options.h"
#include "client/src/requests/row_range.h"
#include "client/src/status.h"

namespace warpfold::formats {

// Without the spaces, tabs and no-break spaces at its ends.
std::string_view TrimSlowly(std::string_view text);
inline std::string_view Trim(std::string_view text) {
  const auto is_plain = [](char c) { return static_cast<int8_t>(c) > ' '; };
  return text.empty() || (is_plain(text[0]) && is_plain(text.back())) ? text : TrimSlowly(text);
}

struct Field {
  std::string_view text;  // With its padding. Where the file is not valid, this is not UTF-8.
  bool quoted = false;
};

struct Row {
  std::string_view operator[](size_t i) const { return i < filled ? Trim(fields[i].text) : ""; }

  int64_t line = 0, last_line = 0;
  std::span<const Field> fields;
  size_t filled = 0;  // Its cells, less the empty ones at its end.
  bool follows_gap = false;
  bool is_comment = false;
  bool has_quotes = false;
};

// Gives the next few rows that are not blank, which are valid until the next call; none at the end.
using RowSpan = std::span<const Row>;
using RowReader = std::function<absl::StatusOr<RowSpan>()>;

// Gives a reader's rows one at a time, and then null.
struct RowByRow {
  absl::StatusOr<const Row*> operator()() {
    if (unread.empty()) {
      WARPFOLD_ASSIGN_OR_RETURN(unread, read());
    }
    return unread.empty() ? nullptr : std::exchange(unread, unread.subspan(1)).data();
  }

  RowReader read;
  RowSpan unread;
};

// `options` has a delimiter.
absl::StatusOr<RowReader> ReadRows(const Content& content, const TextOptions& options);

struct Layout {
  TextOptions options;  // With the delimiter, and `skip_rows` up to the first row of data.
  std::vector<std::string> headings;  // One for each column; empty if it has none.
  std::vector<bool> holds_numbers;    // For each cell of most rows.
  size_t least_width = 1;             // A row with fewer cells is not whole.
  bool is_list = false;               // One line of numbers, which are read as one column.
  absl::Status doubt;                 // Why the headings may be data, if they may.
};

// From the first rows, by the rules of docs/formats.md. `start` is the first of the text.
absl::StatusOr<Layout> FindLayout(const Content& content, std::string_view start,
                                  TextOptions options);

// The rows of data in `range`. `*count`, if given, is how many it has read, with those above the
// range. `layout` must outlive it.
absl::StatusOr<RowReader> ReadBody(const Content& content, const Layout& layout,
                                   internal::Interval range, int64_t* count = nullptr);

// Whether a cell names a total, which takes CheckTotals to confirm.
bool MentionTotal(RowSpan rows);

// Fails if one of the rows may be a total of others.
absl::Status CheckTotals(RowByRow next, size_t columns);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_TEXT_ROWS_H_
