// CSV, TSV and plain lists. One pass parses every cell, and keeps the numbers in a spool, by
// column. Only grouping by words reads the text again.

#include <algorithm>
#include <cstring>
#include <optional>
#include <unordered_set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/formats/column.h"
#include "client/formats/file_source.h"
#include "client/formats/key_maker.h"
#include "client/formats/layout.h"
#include "client/formats/reader.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

uint64_t IntegerBits(const Token& token) {
  return token.kind == Token::kNegative ? 0 - token.bits : token.bits;
}

Cell ToCell(const Token& token, DType dtype) {
  if (token.kind == Token::kMissing) return {};
  if (dtype == DType::kF64) return token.ToDouble() + 0.0;  // -0.0 joins the group of 0.0.
  if (dtype == DType::kU64) return token.bits;
  return static_cast<int64_t>(IntegerBits(token));
}

// The row's first cell that starts with a letter, if its first word is one for a total.
std::optional<size_t> FindTotal(std::span<const Field> fields) {
  const auto label = std::ranges::find_if(fields, [](const Field& field) {
    return !field.text.empty() && absl::ascii_isalpha(field.text[0]) && !IsMissing(field.text);
  });
  if (label == fields.end()) return std::nullopt;
  const std::string_view text = label->text;
  if (const char initial = absl::ascii_tolower(text[0]); initial != 't' && initial != 'g') {
    return std::nullopt;
  }
  for (const std::string_view word : {"total", "totals", "grand total", "grand totals"}) {
    const char next = text.size() > word.size() ? text[word.size()] : ' ';
    if (!absl::ascii_isalnum(next) && next != '_' &&
        absl::StartsWithIgnoreCase({text.data(), text.size()}, {word.data(), word.size()})) {
      return label - fields.begin();
    }
  }
  return std::nullopt;
}

class Table final : public Reader, public std::enable_shared_from_this<Table> {
 public:
  Table(std::unique_ptr<Text> text, Layout layout)
      : text_(std::move(text)), layout_(std::move(layout)), columns_(layout_.headings.size()) {}

  absl::Status Scan();

  std::span<const StoredArray> arrays() const override { return arrays_; }

  absl::StatusOr<std::unique_ptr<Source>> Read(size_t index,
                                               const std::string& label) const override {
    if (*arrays_[index].dtype != DType::kF64) return ReadIntegers(index, label);
    WARPFOLD_TRY(columns_[index].CheckFitsDouble());
    return Convert(index, DType::kF64, label, [](const Token& token) { return token.ToDouble(); });
  }

  absl::StatusOr<Masked> ReadMasked(size_t index, const std::string& label) const override {
    return Masked{
        ReadIntegers(index, label),
        Convert(index, DType::kBool, label, [](const Token& token) { return token.is_number(); })};
  }

  absl::StatusOr<Keys> ReadKeys(size_t index, const std::string& label) const override {
    KeyMaker maker;
    const bool by_value = arrays_[index].dtype.ok() && !columns_[index].has_leading_zeros();
    WARPFOLD_TRY(by_value ? GroupNumbers(columns_[index], maker) : GroupWords(index, maker));
    Keys keys = std::move(maker).Finish(label);
    if (keys.keys->shape() != arrays_[index].shape) return Invalid("it changed while it was read");
    return keys;
  }

 private:
  // Calls `visit` with the line and the cells of each row.
  template <typename Visit>
  absl::Status ForEachRow(Visit visit) const {
    RecordReader reader(*text_, layout_.separator, layout_.body);
    while (true) {
      WARPFOLD_TRY_ASSIGN(const Record* record, reader.Next());
      if (record == nullptr) return absl::OkStatus();
      const std::span<const Field> fields = record->fields;
      if (fields.empty()) continue;
      if (!layout_.is_list) {
        if (fields.size() != layout_.headings.size()) WARPFOLD_TRY(CheckWidth(*record));
        WARPFOLD_TRY(visit(record->start.line, fields));
        continue;
      }
      // A separator may end the list.
      for (const Field& field :
           fields.first(fields.size() - (fields.back().text.empty() ? 1 : 0))) {
        WARPFOLD_TRY(visit(record->start.line, std::span(&field, 1)));
      }
    }
  }

  template <typename Function>
  std::unique_ptr<Source> Convert(size_t index, DType dtype, const std::string& label,
                                  Function convert) const {
    const auto produce = [table = shared_from_this(), index, convert, next = size_t{0},
                          block = Block()](std::vector<std::byte>& piece) mutable {
      const Column& column = table->columns_[index];
      if (next == column.blocks()) return absl::OkStatus();
      WARPFOLD_TRY(column.Load(table->spool_, next++, block));
      constexpr size_t kSize = sizeof convert(Token());
      piece.resize(block.size() * kSize);
      for (size_t i = 0; i < block.size(); ++i) {
        const auto value = convert(block[i]);
        std::memcpy(&piece[i * kSize], &value, kSize);
      }
      return absl::OkStatus();
    };
    return MakePieceSource(dtype, arrays_[index].shape[0], label, produce);
  }

  std::unique_ptr<Source> ReadIntegers(size_t index, const std::string& label) const {
    return Convert(index, columns_[index].exact_dtype(), label,
                   [](const Token& token) { return IntegerBits(token); });
  }

  absl::Status CheckWidth(const Record& record) const;
  absl::Status StoreBlock(bool last);
  void Describe();
  absl::Status GroupNumbers(const Column& column, KeyMaker& maker) const;
  absl::Status GroupWords(size_t index, KeyMaker& maker) const;

  std::unique_ptr<Text> text_;
  Layout layout_;
  std::vector<Column> columns_;
  Spool spool_;
  std::vector<StoredArray> arrays_;
};

absl::Status Table::CheckWidth(const Record& record) const {
  const size_t width = layout_.headings.size();
  size_t cells = record.fields.size();
  while (cells > width && record.fields[cells - 1].text.empty()) --cells;
  if (cells >= layout_.least_cells && cells <= width) return absl::OkStatus();
  const bool decimal = layout_.separator == ',' && width == 1;
  return Invalid("line {}, column {}: the row has {} cell{}, but the table has {} column{}{}",
                 record.start.line, std::min(cells, width) + 1, cells, cells == 1 ? "" : "s", width,
                 width == 1 ? "" : "s",
                 decimal ? "; if the commas are decimal, put the line 'sep=;' first" : "");
}

absl::Status Table::Scan() {
  constexpr size_t kBlockCells = 128 << 10;
  constexpr size_t kLeastBlockRows = 32;
  const size_t block_rows = std::max(kBlockCells / columns_.size(), kLeastBlockRows);
  size_t rows = 0;
  size_t rows_in_block = 0;
  // A label that recurs names a category. Only so many are kept, as hashes, to bound memory.
  constexpr size_t kMostTotals = 4096;
  std::unordered_set<size_t> totals;
  int64_t total_line = 0;  // Of the last row, if it is a total.
  size_t total_column = 0;
  WARPFOLD_TRY(ForEachRow([&](int64_t line, std::span<const Field> fields) {
    ++rows;
    for (size_t i = 0; i < columns_.size(); ++i) {
      columns_[i].Add(i < fields.size() ? fields[i].text : "", line,
                      layout_.is_list ? rows : i + 1);
    }
    total_line = 0;
    if (const std::optional<size_t> column = FindTotal(fields)) {
      const size_t label = std::hash<std::string_view>()(fields[*column].text);
      if (!totals.contains(label)) total_line = line;
      if (totals.size() < kMostTotals) totals.insert(label);
      total_column = *column + 1;
    }
    if (++rows_in_block < block_rows) return absl::OkStatus();
    rows_in_block = 0;
    return StoreBlock(/*last=*/false);
  }));
  if (total_line != 0 && rows > 1) {
    return Invalid(
        "line {}, column {}: the last row may be a total of the others; if so, remove it or start "
        "it with '# ', and if not, rename it",
        total_line, total_column);
  }
  WARPFOLD_TRY(StoreBlock(/*last=*/true));
  Describe();
  return absl::OkStatus();
}

absl::Status Table::StoreBlock(bool last) {
  for (Column& column : columns_) WARPFOLD_TRY(column.Store(spool_, last));
  return absl::OkStatus();
}

void Table::Describe() {
  // A separator at the end of each row makes no column.
  while (columns_.size() > 1 && columns_.back().is_empty() &&
         layout_.headings[columns_.size() - 1].empty()) {
    columns_.pop_back();
  }
  Marks marks = {.semicolons = layout_.separator == ';'};
  for (const Column& column : columns_) column.AddMarksTo(marks);
  const std::unordered_set<std::string_view> taken(layout_.headings.begin(),
                                                   layout_.headings.end());
  for (size_t i = 0; i < columns_.size(); ++i) {
    StoredArray& array = arrays_.emplace_back(columns_[i].Describe(marks));
    array.name = layout_.headings[i];
    if (!array.name.empty()) continue;
    array.name = std::to_string(i + 1);
    if (taken.contains(array.name)) array.name.insert(0, 1, '#');
  }
}

absl::Status Table::GroupNumbers(const Column& column, KeyMaker& maker) const {
  Block block;
  for (size_t index = 0; index < column.blocks(); ++index) {
    WARPFOLD_TRY(column.Load(spool_, index, block));
    for (size_t i = 0; i < block.size(); ++i) {
      WARPFOLD_TRY(maker.Add(ToCell(block[i], column.exact_dtype())));
    }
  }
  return absl::OkStatus();
}

absl::Status Table::GroupWords(size_t index, KeyMaker& maker) const {
  return ForEachRow([&](int64_t line, std::span<const Field> fields) {
    const bool missing = index >= fields.size() || IsMissing(fields[index].text);
    return missing ? maker.Add(Cell()) : maker.AddWord(Decode(fields[index]), line, index + 1);
  });
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Reader>> OpenTable(std::unique_ptr<Text> text) {
  WARPFOLD_TRY_ASSIGN(Layout layout, FindLayout(*text));
  auto table = std::make_shared<Table>(std::move(text), std::move(layout));
  WARPFOLD_TRY(table->Scan());
  return table;
}

}  // namespace warpfold::formats
