// CSV, TSV and plain lists. One pass parses the columns that are asked for, and keeps their numbers
// in a spool. Labels come from a pass of their own.

#include <algorithm>
#include <bit>
#include <cstring>

#include "client/formats/io/spool.h"
#include "client/formats/io/unicode.h"
#include "client/formats/reader.h"
#include "client/formats/text/rows.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

// Its type is known only after its last cell, so it keeps each cell as a Number.
struct Column {
  absl::Status Add(std::string_view text, int64_t line, std::span<const std::string> na) {
    const auto note = [&](std::string& example) {
      if (example.empty()) example = fmt::format("line {}: '{}'", line, Abridge(text));
    };
    const Number number = ParseNumber(text, na);
    if (counts[number.kind]++ == 0) note(examples[number.kind]);
    if (decimal == 0) decimal = number.mark;
    if (number.mark != 0 && number.mark != decimal) note(other_mark);
    if (number.grouped && number.mark != 0) is_settled = true;
    if (number.kind != Number::kFloat) has_negative |= number.negative && number.magnitude > 0;
    if (number.kind == Number::kInteger) {
      codes += number.grouped ? 1 : 0;
      if (number.magnitude >> 53 != 0) note(beyond_double);
      if (number.magnitude > uint64_t{INT64_MAX} + (number.negative ? 1 : 0)) note(beyond_signed);
    }
    ++rows;
    return counts[Number::kWord] > 0 ? absl::OkStatus()
                                     : cells.Append(std::as_bytes(std::span(&number, 1)));
  }

  // With `doubts_points`, 1.234 may well be 1234.
  absl::StatusOr<DType> FindType(bool doubts_points) const {
    const auto& [missing, word, boolean, integer, pointed, commaed, huge, real] = examples;
    const int64_t present = rows - counts[Number::kMissing];
    if (!IsUtf8(word)) return Invalid("{} {}", word, kNotUtf8);
    if (!word.empty())
      return Invalid("{} is not a number; if it stands for a missing one, give it to --na", word);
    if (present == counts[Number::kBool]) return present > 0 ? DType::kBool : DType::kF64;
    if (!boolean.empty()) return Invalid("{} is among numbers", boolean);
    if (!other_mark.empty())
      return Invalid("{} does not fit the column's decimal mark, '{}'", other_mark, decimal);
    const bool points = decimal == ',' || (decimal == 0 && commaed.empty() && doubts_points);
    if (const std::string& doubtful = points ? pointed : commaed;
        !doubtful.empty() && !is_settled) {
      return Invalid("{0} may have decimals or thousands; give --decimal {1} or --thousands {1}",
                     doubtful, points ? '.' : ',');
    }
    if (!real.empty() || !(decimal == ',' ? commaed : pointed).empty()) return DType::kF64;
    if (huge.empty() && beyond_signed.empty()) return DType::kI64;
    if (huge.empty() && !has_negative) return DType::kU64;
    return Invalid("{} does not fit a column of 64-bit integers",
                   huge.empty() ? beyond_signed : huge);
  }

  // Its numbers, with NaN or 0 for a missing one; or with `presence`, whether each is there.
  std::unique_ptr<Source> Read(DType dtype, bool presence, const std::string& label) const {
    const auto produce = [=, mark = decimal, size = SizeOf(dtype),
                          replay = cells.Replay()](std::vector<std::byte>& piece) {
      WARPFOLD_RETURN_IF_ERROR(replay(piece));
      const size_t count = piece.size() / sizeof(Number);
      for (size_t i = 0; i < count; ++i) {
        Number cell;
        std::memcpy(&cell, &piece[i * sizeof cell], sizeof cell);
        uint64_t bits = cell.negative ? 0 - cell.magnitude : cell.magnitude;
        if (dtype == DType::kF64) bits = std::bit_cast<uint64_t>(cell.ToDouble(mark));
        if (presence) bits = cell.is_number() ? 1 : 0;
        std::memcpy(&piece[i * size], &bits, sizeof bits);
      }
      piece.resize(count * size);
      return absl::OkStatus();
    };
    return MakePieceSource(dtype, rows, label, produce);
  }

  Track cells;
  char decimal;     // The mark that is stated, or else the first that a cell proves.
  bool is_settled;  // That mark is stated, or a thousands separator leaves no other.
  bool has_negative = false;
  std::array<int64_t, Number::kFloat + 1> counts = {};  // Of each kind.
  int64_t rows = 0;
  int64_t codes = 0;  // Integers in groups of three, which among words may be telephone numbers.
  // The line and text of the first cell of each kind, and of three other sorts. Empty if none.
  std::array<std::string, Number::kFloat + 1> examples;
  std::string other_mark, beyond_double, beyond_signed;
};

bool HasDecimalComma(const Row& row, char delimiter) {
  if (delimiter == ',' && !row.may_be_quoted) return false;
  // The parser keeps a row's cells side by side.
  const std::string_view text(row.fields[0].text.begin(), row.fields.back().text.end());
  const auto has_one = [](const Field& cell) { return ParseNumber(cell.text).mark == ','; };
  return text.find(',') != std::string_view::npos && std::ranges::any_of(row.fields, has_one);
}

class TextTable final : public Reader, public std::enable_shared_from_this<TextTable> {
 public:
  TextTable(Content content, Layout layout)
      : content_(std::move(content)), layout_(std::move(layout)) {
    doubt = layout_.doubt;
  }

  std::span<const StoredArray> arrays() const override { return arrays_; }

  absl::Status KeepRows(const Rows& rows) override {
    const bool from_end = rows.start < 0 || rows.stop.value_or(0) < 0;
    Body all = BodyIn({INT64_MAX, INT64_MAX});
    if (from_end) WARPFOLD_RETURN_IF_ERROR(all.Next().status());
    range_ = internal::Resolve(rows, from_end ? all.count : kUnknownLength);
    return absl::OkStatus();
  }

  absl::Status Load(const std::vector<size_t>& indices) override {
    const TextOptions& options = layout_.options;
    const Track track(std::make_shared<Spool>(), (512 << 10) / (indices.size() + 1) + 256);
    std::vector<std::pair<size_t, Column>> columns;
    for (const size_t i : indices) {
      if (!columns_.contains(i))
        columns.emplace_back(i, Column{track, options.decimal, options.decimal != 0});
    }
    if (columns.empty()) return absl::OkStatus();
    bool mentions_total = false, doubts_points = options.delimiter == ';';
    int64_t unnamed = 0;
    for (Body body = BodyIn(range_);;) {
      WARPFOLD_ASSIGN_OR_RETURN(const Row* row, body.Next());
      if (row == nullptr) break;
      for (auto& [i, column] : columns)
        WARPFOLD_RETURN_IF_ERROR(column.Add((*row)[i], row->line, options.na));
      unnamed += (*row)[0].empty() ? 1 : 0;
      mentions_total = mentions_total || LabelOf(*row) != Label::kOther;
      doubts_points = doubts_points || HasDecimalComma(*row, options.delimiter);
    }
    if ((mentions_total || unnamed == 1) && !options.with_totals)
      WARPFOLD_RETURN_IF_ERROR(CheckTotals(BodyIn(range_), unnamed == 1));
    for (auto& [i, column] : columns) {
      StoredArray& array = arrays_[i];
      array.dtype = column.FindType(doubts_points);
      array.shape = {column.rows};
      array.missing = column.counts[Number::kMissing];
      array.words =
          (column.rows - array.missing - column.codes) * 10 < column.counts[Number::kWord] * 11;
      array.is_padding =
          array.missing == column.rows && layout_.headings[i].empty() && arrays_.size() > 1;
      columns_.emplace(i, std::move(column));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Source>> Read(size_t i, const std::string& label) const override {
    const Column& column = columns_.at(i);
    const DType dtype = arrays_[i].missing > 0 ? DType::kF64 : *arrays_[i].dtype;
    if (dtype == *arrays_[i].dtype || column.beyond_double.empty())
      return column.Read(dtype, false, label);
    return Invalid("{} may be rounded, since missing cells must be NaN here", column.beyond_double);
  }

  absl::StatusOr<Masked> ReadMasked(size_t i, const std::string& label) const override {
    return Masked{columns_.at(i).Read(*arrays_[i].dtype, false, label),
                  columns_.at(i).Read(DType::kBool, true, label)};
  }

  absl::StatusOr<Cursor> ReadText(const std::vector<size_t>& indices) const override {
    return [self = shared_from_this(), body = BodyIn(range_),
            indices](TextRow& text) mutable -> absl::StatusOr<bool> {
      WARPFOLD_ASSIGN_OR_RETURN(const Row* row, body.Next());
      if (row == nullptr) return false;
      text.line = row->line;
      text.cells.clear();
      for (const size_t i : indices) text.cells.emplace_back((*row)[i]);
      std::ranges::replace(text.cells, "", std::nullopt);
      return true;
    };
  }

 private:
  Body BodyIn(internal::Interval range) const {
    return {layout_, ReadRows(content_, layout_.options), range};
  }

  Content content_;
  Layout layout_;
  std::vector<StoredArray> arrays_ = NameColumns(layout_.headings);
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
