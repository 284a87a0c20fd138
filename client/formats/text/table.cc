// CSV, TSV and plain lists. One pass parses the columns that are asked for, and keeps their numbers
// in a spool. Labels come from a pass of their own.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/formats/reader.h"
#include "client/formats/spool.h"
#include "client/formats/text/number.h"
#include "client/formats/text/rows.h"
#include "client/formats/unicode.h"
#include "client/src/rows.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

// Its type is known only after its last cell, so it keeps each cell with its own kind.
struct Column {
  struct [[gnu::packed]] Kept {
    Number::Kind kind;
    uint64_t bits;
  };
  // The first cell of some sort, and how many there are.
  struct Example {
    explicit operator bool() const { return count > 0; }
    absl::Status Refuse(std::string_view why) const {
      return Invalid("line {}: '{}' {}", line, text, why);
    }

    int64_t count = 0, line = 0;
    std::string text;
  };

  absl::Status Add(std::string_view text, int64_t line, const TextOptions& options) {
    const auto note = [&](Example& example) {
      if (example.count++ == 0) example = {1, line, Abridge(text)};
    };
    const Number number = ParseNumber(text, options.na);
    note(kinds[number.kind]);
    if (number.mark != 0) note(number.mark == '.' ? point : comma);
    grouped |= number.grouped;
    last = number.is_number() ? number.ToDouble(options.decimal) : 0;
    sum += last;
    if (rows++ == 0) first = last;
    negative |= last < 0;
    if (std::abs(last) >= 0x1p53) note(beyond_double);
    return kinds[Number::kWord] ? absl::OkStatus() : cells.Append(Kept{number.kind, number.bits});
  }

  absl::StatusOr<DType> FindType(const Layout& layout) {
    const auto& [missing, word, boolean, whole, zero, pointed, commaed, large, huge, real] = kinds;
    if (word && !IsUtf8(word.text)) return word.Refuse(kNotUtf8);
    if (word)
      return word.Refuse("is not a number; if it stands for a missing one, give it to --na");
    if (boolean && boolean.count + missing.count < rows) return boolean.Refuse("is among numbers");
    if (boolean) return DType::kBool;
    const char stated = layout.options.decimal;
    decimal = stated != 0 ? stated : comma && (!point || comma.line < point.line) ? ',' : '.';
    if (const Example& other = decimal == ',' ? point : comma) {
      return other.Refuse(fmt::format("does not fit the column's decimal mark, '{}'", decimal));
    }
    const bool points = decimal == ',' || (!point && !commaed && layout.doubts_points);
    if (const Example& doubtful = points ? pointed : commaed; doubtful && stated == 0 && !grouped) {
      return doubtful.Refuse(
          fmt::format("may have decimals or thousands; give --decimal {0} or --thousands {0}",
                      points ? '.' : ','));
    }
    const Example& decimals = decimal == ',' ? commaed : pointed;
    if (real || decimals || missing.count == rows) return DType::kF64;
    if (!huge && !(large && negative)) return large ? DType::kU64 : DType::kI64;
    return (huge ? huge : large).Refuse("does not fit a column of 64-bit integers");
  }

  // Its numbers, with NaN or 0 for a missing one; or with `presence`, whether each is there.
  std::unique_ptr<Source> Read(DType dtype, bool presence, const std::string& label) const {
    const auto produce = [=, mark = decimal, size = SizeOf(dtype),
                          replay = cells.Replay()](std::vector<std::byte>& piece) {
      WARPFOLD_TRY(replay(piece));
      const size_t count = piece.size() / sizeof(Kept);
      for (size_t i = 0; i < count; ++i) {
        Kept kept;
        std::memcpy(&kept, &piece[i * sizeof kept], sizeof kept);
        const Number cell = {.kind = kept.kind, .bits = kept.bits};
        const uint64_t bits = dtype == DType::kF64 ? std::bit_cast<uint64_t>(cell.ToDouble(mark))
                              : presence           ? uint64_t{cell.is_number()}
                                                   : cell.bits;
        std::memcpy(&piece[i * size], &bits, sizeof bits);
      }
      piece.resize(count * size);
      return absl::OkStatus();
    };
    return MakePieceSource(dtype, rows, label, produce);
  }

  Track cells;
  std::array<Example, Number::kFloat + 1> kinds;
  Example point, comma, beyond_double;
  int64_t rows = 0;
  double first = 0, last = 0, sum = 0;
  bool negative = false, grouped = false;
  char decimal = '.';
};

enum class Total : uint8_t { kNo, kIfItAddsUp, kMaybe };

Total TotalIn(const Row& row) {
  const auto is_total = [](std::string_view text, bool or_everyday_word) {
    constexpr std::array kWords = {"sum",      "all",         "total",       "totals",
                                   "totale",   "totaal",      "summe",       "gesamt",
                                   "subtotal", "grand total", "grand totals"};
    const std::string word = absl::AsciiStrToLower(std::string(Trim(text).substr(0, 15)));
    return std::ranges::count(std::span(kWords).subspan(or_everyday_word ? 0 : 2), word) > 0;
  };
  Total total = row.filled > 1 && row[0].empty() ? Total::kIfItAddsUp : Total::kNo;
  for (size_t i = 0; i < row.filled; ++i) {
    const std::string_view text = row[i];
    if (text.size() < 3 || text[0] < 'A') continue;
    const std::array start = {absl::ascii_tolower(text[0]), absl::ascii_tolower(text[1])};
    if (std::string_view("to su al ge gr").find(start.data(), 0, 2) == std::string::npos) continue;
    if (is_total(text.substr(0, text.find_first_of(":(")), false)) return Total::kMaybe;
    if (is_total(text.substr(0, text.find_first_of(": ")), true)) total = Total::kIfItAddsUp;
  }
  return total;
}

// The rows of data in a range.
struct Body {
  absl::StatusOr<const Row*> Next() {
    const auto is_number = [](const Field& cell) {
      return ParseNumber(Trim(cell.text)).is_number();
    };
    while (index < range.stop) {
      if (list.empty()) {
        WARPFOLD_TRY_ASSIGN(const Row* next, next_row());
        if (next == nullptr) break;
        row = *next;
        if (row.is_comment && std::ranges::any_of(row.fields, is_number)) commented_row = row.line;
        // Files that were joined have the header again.
        const bool again = std::ranges::equal(row.fields, layout.headings, {}, &Field::text);
        if (row.is_comment || (again && row.filled > 0)) continue;
        if (layout.is_list) list = row.fields.first(row.filled);
      }
      if (!list.empty()) row = {row.line, std::exchange(list, list.subspan(1)).first(1), 1};
      if (index++ < range.start) continue;
      WARPFOLD_TRY(Check());
      return &row;
    }
    return nullptr;
  }

  absl::Status Check() const {
    const size_t cells = row.fields.size(), columns = layout.headings.size();
    if (row.filled > columns || (cells < layout.least_width && !layout.is_list)) {
      const char* hint = columns > 1 ? "" : ", and if it is one number, --decimal or --thousands";
      return Invalid("line {} has {} cell(s), not {}; to stop above it, give --rows :{}{}",
                     row.line, cells, columns, index - 1, hint);
    }
    if (!row.spans_lines || layout.options.quotes) return absl::OkStatus();
    // Two lone quotes would swallow the rows between them.
    std::string text;
    for (const Field& field : row.fields) text.append(field.text) += layout.options.delimiter;
    text.pop_back();
    int rows = 0;
    for (const auto line : absl::StrSplit(text, absl::ByAnyChar("\r\n"), absl::SkipEmpty())) {
      const std::vector<std::string> parts = absl::StrSplit(line, layout.options.delimiter);
      const auto fits = [](const std::string& cell, bool numbers) {
        return !numbers || ParseNumber(Trim(cell)).kind != Number::kWord;
      };
      rows += std::ranges::equal(parts, layout.holds_numbers, fits) ? 1 : 0;
    }
    if (rows < 2) return absl::OkStatus();
    return Invalid(
        "line {} opens a quote around what may be rows; give --no-quotes if they are, and --quotes "
        "if they are one cell",
        row.line);
  }

  const Layout& layout;
  RowReader next_row;
  internal::Interval range;
  int64_t index = 0, commented_row = 0;
  Row row;
  std::span<const Field> list;
};

class TextTable final : public Reader, public std::enable_shared_from_this<TextTable> {
 public:
  TextTable(Content content, Layout layout)
      : content_(std::move(content)),
        layout_(std::move(layout)),
        arrays_(NameColumns(layout_.headings)) {
    doubt = layout_.doubt;
  }

  std::span<const StoredArray> arrays() const override { return arrays_; }

  absl::Status KeepRows(const Rows& rows) override {
    range_ = {INT64_MAX - 1, INT64_MAX};  // To count the rows, it passes over them all.
    WARPFOLD_TRY_ASSIGN(Body body, OpenBody());
    const bool counts = rows.start < 0 || rows.stop.value_or(0) < 0;
    if (counts) WARPFOLD_TRY(body.Next().status());
    range_ = internal::Resolve(rows, counts ? body.index : kUnknownLength);
    return absl::OkStatus();
  }

  absl::Status Load(const std::vector<size_t>& indices) override {
    const Track track(std::make_shared<Spool>(), (512 << 10) / (indices.size() + 1) + 256);
    std::vector<std::pair<size_t, Column>> columns;
    for (const size_t i : indices) {
      if (!columns_.contains(i)) columns.emplace_back(i, Column{track});
    }
    if (columns.empty()) return absl::OkStatus();
    WARPFOLD_TRY_ASSIGN(Body body, OpenBody());
    int64_t first = 0, last = 0, named = 0;  // The lines of rows that may be totals.
    for (int64_t rows = 0;; ++rows) {
      WARPFOLD_TRY_ASSIGN(const Row* row, body.Next());
      if (row == nullptr) break;
      for (auto& [i, column] : columns)
        WARPFOLD_TRY(column.Add((*row)[i], row->line, layout_.options));
      const Total total = range_ ? Total::kNo : TotalIn(*row);
      (rows == 0 ? first : last) = total == Total::kNo ? 0 : row->line;
      if (total == Total::kMaybe) named = row->line;
    }
    for (const auto& [i, column] : columns) {
      for (const auto& [line, value] : {std::pair(first, column.first), {last, column.last}}) {
        if (line != 0 && std::abs(column.sum - 2 * value) < 0.005 * std::abs(value)) named = line;
      }
    }
    if (named != 0 && body.index > 1) {
      const char* rest = named == first ? "1:" : named == last ? ":-1" : "START:STOP";
      return Invalid(
          "line {} may be a total; give --rows {} to leave it out, or --rows : to take all", named,
          rest);
    }
    if (const int64_t line = body.commented_row)
      warning = fmt::format("left out line {}, which starts with '# '", line);
    for (auto& [i, column] : columns) {
      StoredArray& array = arrays_[i];
      array.dtype = column.FindType(layout_);
      array.shape = {column.rows};
      array.missing = column.kinds[Number::kMissing].count;
      array.words = (column.rows - array.missing) * 10 < column.kinds[Number::kWord].count * 11;
      array.is_padding = array.missing == column.rows && layout_.headings[i].empty() && i > 0;
      columns_.emplace(i, std::move(column));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Source>> Read(size_t i, const std::string& label) const override {
    const Column& column = columns_.at(i);
    const DType dtype = arrays_[i].missing > 0 ? DType::kF64 : *arrays_[i].dtype;
    if (dtype == *arrays_[i].dtype || !column.beyond_double)
      return column.Read(dtype, false, label);
    return column.beyond_double.Refuse("may be rounded, since missing cells must be NaN here");
  }

  absl::StatusOr<Masked> ReadMasked(size_t i, const std::string& label) const override {
    return Masked{columns_.at(i).Read(*arrays_[i].dtype, false, label),
                  columns_.at(i).Read(DType::kBool, true, label)};
  }

  absl::StatusOr<Cursor> ReadText(const std::vector<size_t>& indices) const override {
    WARPFOLD_TRY_ASSIGN(Body body, OpenBody());
    return [self = shared_from_this(), body, indices](TextRow& text) mutable {
      const absl::StatusOr<const Row*> row = body.Next();
      if (!row.ok() || *row == nullptr)
        return row.ok() ? absl::StatusOr<bool>(false) : row.status();
      text.line = (*row)->line;
      text.cells.clear();
      for (const size_t i : indices) text.cells.emplace_back((**row)[i]);
      std::ranges::replace(text.cells, "", std::nullopt);
      return absl::StatusOr<bool>(true);
    };
  }

 private:
  absl::StatusOr<Body> OpenBody() const {
    WARPFOLD_TRY_ASSIGN(RowReader rows, ReadRows(content_, layout_.options));
    return Body{layout_, std::move(rows), range_.value_or(internal::Interval{0, INT64_MAX})};
  }

  Content content_;
  Layout layout_;
  std::vector<StoredArray> arrays_;
  std::unordered_map<size_t, Column> columns_;  // Those that are loaded.
  std::optional<internal::Interval> range_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Reader>> OpenText(Content content, std::string_view start,
                                                 const TextOptions& options) {
  WARPFOLD_TRY_ASSIGN(Layout layout, FindLayout(content, start, options));
  return std::make_shared<TextTable>(std::move(content), std::move(layout));
}

}  // namespace warpfold::formats
