// CSV, TSV and plain lists. One pass parses the columns that are asked for, and keeps their numbers
// in a spool. Labels come from a pass of their own.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>

#include "client/formats/io/spool.h"
#include "client/formats/io/unicode.h"
#include "client/formats/reader.h"
#include "client/formats/text/number.h"
#include "client/formats/text/rows.h"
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

  // Takes cell `i` of each row. `kept` is scratch space.
  absl::Status Add(RowSpan more, size_t i, const TextOptions& options, std::vector<Kept>& kept) {
    kept.clear();
    for (const Row& row : more) {
      const auto note = [&](Example& example) {
        if (example.count++ == 0) example = {1, row.line, Abridge(row[i])};
      };
      const Number number = ParseNumber(row[i], options.na);
      kept.push_back({number.kind, number.bits});
      note(kinds[number.kind]);
      if (number.mark != 0) note(number.mark == '.' ? point : comma);
      has_groups |= number.grouped && number.mark != 0;
      if (number.kind == Number::kFloat) continue;  // The rest matters only among integers.
      codes += number.grouped && number.kind == Number::kInteger ? 1 : 0;
      const double value = number.ToDouble('.');
      negative |= value < 0;
      if (std::abs(value) >= 0x1p53) note(beyond_double);
    }
    rows += std::ssize(more);
    return kinds[Number::kWord] ? absl::OkStatus() : cells.Append(std::as_bytes(std::span(kept)));
  }

  absl::StatusOr<DType> FindType(char stated, bool doubts_points) {
    const auto& [missing, word, boolean, whole, zero, pointed, commaed, large, huge, real] = kinds;
    if (word && !IsUtf8(word.text)) return word.Refuse(kNotUtf8);
    if (word)
      return word.Refuse("is not a number; if it stands for a missing one, give it to --na");
    if (boolean && boolean.count + missing.count < rows) return boolean.Refuse("is among numbers");
    if (boolean) return DType::kBool;
    decimal = stated != 0 ? stated : comma && (!point || comma.line < point.line) ? ',' : '.';
    if (const Example& other = decimal == ',' ? point : comma) {
      return other.Refuse(fmt::format("does not fit the column's decimal mark, '{}'", decimal));
    }
    const bool points = decimal == ',' || (!point && !commaed && doubts_points);
    if (const Example& doubtful = points ? pointed : commaed;
        doubtful && stated == 0 && !has_groups) {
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
      WARPFOLD_RETURN_IF_ERROR(replay(piece));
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
  int64_t codes = 0;  // Integers in groups of three, which among words may be telephone numbers.
  bool negative = false, has_groups = false;
  char decimal = '.';
};

bool HasDecimalComma(char delimiter, const Row& row) {
  if (delimiter == ',' && !row.has_quotes) return false;
  // The parser keeps a row's cells side by side.
  const std::string_view text(row.fields[0].text.begin(), row.fields.back().text.end());
  const auto has_one = [](const Field& cell) { return ParseNumber(Trim(cell.text)).mark == ','; };
  return text.find(',') != std::string_view::npos && std::ranges::any_of(row.fields, has_one);
}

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
    int64_t count = 0;
    const bool from_end = rows.start < 0 || rows.stop.value_or(0) < 0;
    WARPFOLD_ASSIGN_OR_RETURN(const RowReader pass,
                              ReadBody(content_, layout_, {INT64_MAX, INT64_MAX}, &count));
    if (from_end) WARPFOLD_RETURN_IF_ERROR(pass().status());
    range_ = internal::Resolve(rows, from_end ? count : kUnknownLength);
    return absl::OkStatus();
  }

  absl::Status Load(const std::vector<size_t>& indices) override {
    const Track track(std::make_shared<Spool>(), (512 << 10) / (indices.size() + 1) + 256);
    std::vector<std::pair<size_t, Column>> columns;
    for (const size_t i : indices) {
      if (!columns_.contains(i)) columns.emplace_back(i, Column{track});
    }
    if (columns.empty()) return absl::OkStatus();
    WARPFOLD_ASSIGN_OR_RETURN(RowReader next, ReadBody(content_, layout_, range_));
    bool may_have_total = false, ends_unnamed = false;
    bool doubts_points = layout_.options.delimiter == ';';  // Whether 1.234 may well be 1234.
    const auto has_decimal_comma = std::bind_front(HasDecimalComma, layout_.options.delimiter);
    std::vector<Column::Kept> scratch;
    for (bool first = true;; first = false) {
      WARPFOLD_ASSIGN_OR_RETURN(const RowSpan rows, next());
      if (rows.empty()) break;
      for (auto& [i, column] : columns)
        WARPFOLD_RETURN_IF_ERROR(column.Add(rows, i, layout_.options, scratch));
      ends_unnamed = rows.back()[0].empty();
      may_have_total = may_have_total || (first && rows[0][0].empty()) || MentionTotal(rows);
      doubts_points = doubts_points || std::ranges::any_of(rows, has_decimal_comma);
    }
    if ((may_have_total || ends_unnamed) && !layout_.options.with_totals) {
      WARPFOLD_ASSIGN_OR_RETURN(next, ReadBody(content_, layout_, range_));
      WARPFOLD_RETURN_IF_ERROR(CheckTotals({next}, arrays_.size()));
    }
    for (auto& [i, column] : columns) {
      StoredArray& array = arrays_[i];
      array.dtype = column.FindType(layout_.options.decimal, doubts_points);
      array.shape = {column.rows};
      array.missing = column.kinds[Number::kMissing].count;
      array.words = (column.rows - array.missing - column.codes) * 10 <
                    column.kinds[Number::kWord].count * 11;
      array.is_padding =
          array.missing == column.rows && layout_.headings[i].empty() && arrays_.size() > 1;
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
    WARPFOLD_ASSIGN_OR_RETURN(const RowReader read, ReadBody(content_, layout_, range_));
    return [self = shared_from_this(), next = RowByRow{read},
            indices](TextRow& text) mutable -> absl::StatusOr<bool> {
      WARPFOLD_ASSIGN_OR_RETURN(const Row* row, next());
      if (row == nullptr) return false;
      text.line = row->line;
      text.cells.clear();
      for (const size_t i : indices) text.cells.emplace_back((*row)[i]);
      std::ranges::replace(text.cells, "", std::nullopt);
      return true;
    };
  }

 private:
  Content content_;
  Layout layout_;
  std::vector<StoredArray> arrays_;
  std::unordered_map<size_t, Column> columns_;  // Those that are loaded.
  internal::Interval range_ = {0, INT64_MAX};
};

}  // namespace

absl::StatusOr<std::shared_ptr<Reader>> OpenText(Content content, std::string_view start,
                                                 const TextOptions& options) {
  WARPFOLD_ASSIGN_OR_RETURN(Layout layout, FindLayout(content, start, options));
  return std::make_shared<TextTable>(std::move(content), std::move(layout));
}

}  // namespace warpfold::formats
