// The rows of a text file, as Arrow's parser splits them, and where its table is.

#ifndef WARPFOLD_CLIENT_FORMATS_TEXT_ROWS_H_
#define WARPFOLD_CLIENT_FORMATS_TEXT_ROWS_H_

#include "client/formats/io/content.h"
#include "client/formats/text/number.h"
#include "client/formats/text/options.h"
#include "client/src/requests/row_range.h"
#include "client/src/status.h"

namespace warpfold::formats {

// Without the spaces, tabs and no-break spaces at its ends.
[[gnu::always_inline]] inline std::string_view Trim(std::string_view text) {
  if (text.empty() || std::min<int8_t>(text[0], text.back()) > ' ') return text;
  while (text.starts_with(' ') || text.starts_with('\t') || text.starts_with("\u00a0"))
    text.remove_prefix(text[0] == '\xc2' ? 2 : 1);
  while (text.ends_with(' ') || text.ends_with('\t') || text.ends_with("\u00a0"))
    text.remove_suffix(text.back() == '\xa0' ? 2 : 1);
  return text;
}

inline bool HasOnly(std::string_view text, const char* characters) {
  return text.find_first_not_of(characters) == std::string_view::npos;
}

struct Field {
  std::string_view text;    // Without quotes and padding. Where the file is not valid, not UTF-8.
  std::string_view padded;  // With its padding.
  bool quoted = false;
};

struct Row {
  std::string_view operator[](size_t i) const { return i < filled ? fields[i].text : ""; }

  int64_t line = 0, last_line = 0;
  std::span<const Field> fields;
  size_t filled = 0;  // Its cells, less the empty ones at its end.
  bool follows_gap = false, is_comment = false;
  bool may_be_quoted = false;  // If not, none of its cells is.
};

// Gives the next row that is not blank, which is valid until the next call; null at the end.
using RowReader = std::function<absl::StatusOr<const Row*>()>;

// `options` has a delimiter.
RowReader ReadRows(const Content& content, const TextOptions& options);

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

// The rows of data in a range.
struct Body {
  absl::StatusOr<const Row*> Next();  // As a RowReader.

  const Layout& layout;
  RowReader read;
  internal::Interval range;
  int64_t count = 0;  // Of the rows that it has read, with those above the range.
  Row item;           // The cell of a list that now stands for a row.
  std::span<const Field> more_items;
};

// How much the row's cells sound like the name of a total.
enum class Label : uint8_t { kOther, kLikeTotal, kTotal };
Label LabelOf(const Row& row);

// Fails if a row may be a total of others. With `one_unnamed`, just one has an empty first cell.
absl::Status CheckTotals(Body body, bool one_unnamed);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_TEXT_ROWS_H_
