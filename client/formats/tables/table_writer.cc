#include "client/formats/tables/table_writer.h"

#include <algorithm>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "arrow/array/builder_binary.h"
#include "arrow/array/builder_primitive.h"
#include "arrow/csv/writer.h"
#include "arrow/io/compressed.h"
#include "arrow/ipc/writer.h"
#include "arrow/record_batch.h"
#include "arrow/table.h"
#include "arrow/util/compression.h"
#include "arrow/util/float16.h"
#include "client/formats/io/arrow_io.h"
#include "client/formats/io/output_file.h"
#include "client/formats/io/printing.h"
#include "client/formats/io/unicode.h"
#include "client/formats/tables/arrow_cells.h"
#include "client/src/status.h"
#include "parquet/arrow/writer.h"

namespace warpfold::formats {
namespace {

using arrow::Type;
using CellAt = std::function<Cell(size_t row, size_t column)>;
using Output = std::shared_ptr<arrow::io::OutputStream>;

struct Target {
  enum class Form : uint8_t { kCsv, kTsv, kParquet, kIpc } form;
  const Compression* compression = nullptr;

  bool is_text() const { return form == Form::kCsv || form == Form::kTsv; }
};

std::optional<Target> TargetOf(const std::string& path) {
  std::string name = absl::AsciiStrToLower(path);
  if (name.ends_with(".parquet")) return Target{Target::Form::kParquet};
  if (name.ends_with(".arrow") || name.ends_with(".feather")) return Target{Target::Form::kIpc};
  const auto found = std::ranges::find_if(
      Compressions(), [&](const Compression& known) { return name.ends_with(known.extension); });
  const Compression* compression = found == Compressions().end() ? nullptr : &*found;
  if (compression != nullptr) name.resize(name.size() - compression->extension.size());
  if (!name.ends_with(".csv") && !name.ends_with(".tsv")) return std::nullopt;
  return Target{name.ends_with(".csv") ? Target::Form::kCsv : Target::Form::kTsv, compression};
}

class ArrowOutput final : public arrow::io::OutputStream {
 public:
  explicit ArrowOutput(OutputFile& file) : file_(file) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> Tell() const override { return written_; }

  arrow::Status Write(const void* data, int64_t size) override {
    written_ += size;
    const absl::Status status =
        file_.Append({static_cast<const std::byte*>(data), static_cast<size_t>(size)});
    return status.ok() ? arrow::Status::OK()
                       : arrow::Status::IOError(std::string(status.message()));
  }

 private:
  OutputFile& file_;
  int64_t written_ = 0;
};

std::string ForSpreadsheet(std::string_view raw) {
  std::string text = Printable(raw);
  const size_t first = text.find_first_not_of(' ');
  if (first != std::string::npos && std::string_view("=+-@").find(text[first]) != std::string::npos)
    text.insert(0, 1, '\'');
  return text;
}

// Quotes also keep it whole where semicolons separate, and keep it from being read as a comment.
bool NeedsQuotes(std::string_view text) {
  return text.empty() || text.find_first_of(",;\"#") != std::string::npos ||
         text.starts_with(' ') || text.ends_with(' ');
}

template <typename T>
std::shared_ptr<arrow::DataType> ArrowTypeOf(const T& /*value*/) {
  return arrow::CTypeTraits<T>::type_singleton();
}

std::shared_ptr<arrow::DataType> ArrowTypeOf(const NarrowFloat& number) {
  return number.dtype == DType::kF16 ? arrow::float16() : arrow::float32();
}

// What a column's cells have in common.
struct Census {
  void Add(const Cell& cell) {
    std::visit(
        [this]<typename T>(const T& value) {
          if constexpr (std::is_same_v<T, std::string>) {
            needs_quotes |= NeedsQuotes(value);
          } else if constexpr (std::is_integral_v<T>) {
            fits_double &= static_cast<long double>(value) == static_cast<double>(value);
          }
          if constexpr (std::is_same_v<T, std::monostate>) {
            has_null = true;
          } else {
            const auto own = ArrowTypeOf(value);
            mixed |= first && first->id() != own->id();
            has_text |= own->id() == Type::STRING;
            if (!first) first = own;
          }
        },
        cell);
  }

  // Numbers of several types are floats if that rounds none, and otherwise text.
  std::shared_ptr<arrow::DataType> type() const {
    if (first && !mixed) return first;
    return has_text || !fits_double ? arrow::utf8() : arrow::float64();
  }

  std::shared_ptr<arrow::DataType> first;
  bool mixed = false;
  bool has_text = false;
  bool has_null = false;
  bool fits_double = true;
  bool needs_quotes = false;
  bool strings_are_numbers = false;  // As decimals are.
};

template <typename Builder>
arrow::Status AppendNumber(arrow::ArrayBuilder& builder, const Cell& cell) {
  return std::visit(
      [&]<typename T>(const T& value) {
        if constexpr (std::is_arithmetic_v<T>)
          return static_cast<Builder&>(builder).Append(
              static_cast<typename Builder::value_type>(value));
        if constexpr (std::is_same_v<T, NarrowFloat>)
          return AppendNumber<Builder>(builder, double{value.value});
        return builder.AppendNull();
      },
      cell);
}

arrow::Status Append(arrow::ArrayBuilder& builder, Type::type type, const Cell& cell) {
  if (type == Type::DOUBLE) return AppendNumber<arrow::DoubleBuilder>(builder, cell);
  if (type == Type::FLOAT) return AppendNumber<arrow::FloatBuilder>(builder, cell);
  if (type == Type::INT64) return AppendNumber<arrow::Int64Builder>(builder, cell);
  if (type == Type::UINT64) return AppendNumber<arrow::UInt64Builder>(builder, cell);
  if (type == Type::BOOL) return AppendNumber<arrow::BooleanBuilder>(builder, cell);
  if (std::holds_alternative<std::monostate>(cell)) return builder.AppendNull();
  if (type == Type::HALF_FLOAT) {
    const auto half = arrow::util::Float16::FromFloat(std::get<NarrowFloat>(cell).value);
    return static_cast<arrow::HalfFloatBuilder&>(builder).Append(half.bits());
  }
  std::string text;
  AppendCell(text, cell);
  return static_cast<arrow::StringBuilder&>(builder).Append(IsUtf8(text) ? text : Printable(text));
}

template <typename Write>
arrow::Status WriteBatches(const arrow::FieldVector& fields, size_t rows, const CellAt& cell,
                           Write write) {
  const size_t batch_rows = (256 << 10) / (fields.size() + 1) + 1;
  const std::shared_ptr<arrow::Schema> schema = arrow::schema(fields);
  for (size_t start = 0; start < rows; start += batch_rows) {
    const size_t count = std::min(batch_rows, rows - start);
    arrow::ArrayVector arrays;
    for (const std::shared_ptr<arrow::Field>& field : fields) {
      ARROW_ASSIGN_OR_RAISE(const auto builder, arrow::MakeBuilder(field->type(), Pool()));
      for (size_t row = start; row < start + count; ++row)
        ARROW_RETURN_NOT_OK(Append(*builder, field->type()->id(), cell(row, arrays.size())));
      ARROW_ASSIGN_OR_RAISE(arrays.emplace_back(), builder->Finish());
    }
    ARROW_RETURN_NOT_OK(
        write(*arrow::RecordBatch::Make(schema, static_cast<int64_t>(count), arrays)));
  }
  return arrow::Status::OK();
}

// Arrow quotes every string or none. With none, numbers can be strings, and print as they do on a
// terminal.
arrow::Status WriteText(const Target& target, Output output, std::span<const std::string> header,
                        std::span<const Census> columns, size_t rows, const CellAt& cell) {
  std::unique_ptr<arrow::util::Codec> codec;
  Output stream = std::move(output);
  if (target.compression != nullptr) {
    ARROW_ASSIGN_OR_RAISE(codec, arrow::util::Codec::Create(target.compression->codec));
    ARROW_ASSIGN_OR_RAISE(stream,
                          arrow::io::CompressedOutputStream::Make(codec.get(), stream, Pool()));
  }
  const auto write = [&](const arrow::FieldVector& fields, size_t count, bool quotes,
                         const CellAt& at) {
    const arrow::csv::WriteOptions options = {
        .include_header = false,
        .delimiter = target.form == Target::Form::kTsv ? '\t' : ',',
        .io_context = arrow::io::IOContext(Pool()),
        .quoting_style =
            quotes ? arrow::csv::QuotingStyle::Needed : arrow::csv::QuotingStyle::None};
    return WriteBatches(fields, count, at, [&](const arrow::RecordBatch& batch) {
      return arrow::csv::WriteCSV(batch, options, stream.get());
    });
  };
  arrow::FieldVector fields(header.size(), arrow::field("", arrow::utf8()));
  ARROW_RETURN_NOT_OK(write(fields, header.empty() ? 0 : 1,
                            std::ranges::any_of(header, NeedsQuotes),
                            [&](size_t, size_t column) { return ForSpreadsheet(header[column]); }));
  // Readers skip an empty line, so a null that is alone in its row is an empty string.
  const bool lone_nulls = columns.size() == 1 && columns[0].has_null;
  const bool quotes = lone_nulls || std::ranges::any_of(columns, &Census::needs_quotes);
  for (size_t i = 0; i < fields.size() && quotes && !lone_nulls; ++i) {
    std::shared_ptr<arrow::DataType> type = columns[i].type();
    if (type->id() == Type::BOOL) type = arrow::int64();
    if (arrow::is_floating(type->id())) type = arrow::float64();
    fields[i] = arrow::field("", type);
  }
  ARROW_RETURN_NOT_OK(write(fields, rows, quotes, [&](size_t row, size_t column) -> Cell {
    Cell value = cell(row, column);
    if (const auto* text = std::get_if<std::string>(&value))
      return columns[column].strings_are_numbers ? *text : ForSpreadsheet(*text);
    if (const auto* number = std::get_if<NarrowFloat>(&value)) return ShortestDecimal(*number);
    return lone_nulls && value == Cell() ? Cell("") : value;
  }));
  return stream->Close();
}

// For Parquet and Arrow. write(writer) writes the batches.
template <typename Write>
arrow::Status WriteTyped(const Target& target, const Output& output,
                         const std::shared_ptr<arrow::Schema>& schema, Write write) {
  const auto write_with = [&](auto& writer) {
    ARROW_RETURN_NOT_OK(write(writer));
    return writer.Close();
  };
  if (target.form == Target::Form::kIpc) {
    ARROW_ASSIGN_OR_RAISE(const auto writer, arrow::ipc::MakeFileWriter(output, schema));
    return write_with(*writer);
  }
  const auto properties = parquet::WriterProperties::Builder()
                              .memory_pool(Pool())
                              ->compression(arrow::Compression::SNAPPY)
                              ->enable_page_checksum()
                              ->build();
  // Parquet's own types have no time zones.
  const auto with_zones = parquet::ArrowWriterProperties::Builder().store_schema()->build();
  ARROW_ASSIGN_OR_RAISE(const auto writer, parquet::arrow::FileWriter::Open(
                                               *schema, Pool(), output, properties, with_zones));
  return write_with(*writer);
}

// `columns` has an empty census for each.
arrow::Status Write(const Target& target, const Output& output, std::span<const std::string> header,
                    std::vector<Census> columns, size_t rows, const CellAt& cell) {
  arrow::FieldVector fields;
  for (size_t column = 0; column < header.size(); ++column) {
    for (size_t row = 0; row < rows; ++row) columns[column].Add(cell(row, column));
    fields.push_back(
        arrow::field(IsUtf8(header[column]) ? header[column] : Printable(header[column]),
                     columns[column].type()));
  }
  if (target.is_text()) return WriteText(target, output, header, columns, rows, cell);
  return WriteTyped(target, output, arrow::schema(fields), [&](auto& writer) {
    return WriteBatches(fields, rows, cell, [&](const arrow::RecordBatch& batch) {
      return writer.WriteRecordBatch(batch);
    });
  });
}

arrow::Status Write(const Target& target, const Output& output, const ArrowCells& cells) {
  if (!target.is_text()) {
    return WriteTyped(target, output, cells.table->schema(), [&](auto& writer) {
      arrow::TableBatchReader reader(*cells.table);
      for (const auto& batch : reader) {
        ARROW_RETURN_NOT_OK(batch.ok() ? writer.WriteRecordBatch(**batch) : batch.status());
      }
      return arrow::Status::OK();
    });
  }
  const std::vector<ArrowCells::Column> flat = cells.Flattened();
  std::vector<std::string> header;
  std::vector<Census> columns;
  for (const ArrowCells::Column& column : flat) {
    header.push_back(column.name);
    columns.push_back({.strings_are_numbers = column.is_number});
  }
  return Write(target, output, header, std::move(columns), cells.rows,
               [&](size_t row, size_t column) { return flat[column].cell(row); });
}

absl::Status Save(const std::string& path,
                  const std::function<arrow::Status(const Target&, const Output&)>& write) {
  const std::optional<Target> target = TargetOf(path);
  if (!target) return internal::Invalid("{}: its extension names no format for tables", path);
  OutputFile file;
  WARPFOLD_RETURN_IF_ERROR(file.Open(path));
  WARPFOLD_RETURN_IF_ERROR(FromArrow(write(*target, std::make_shared<ArrowOutput>(file))));
  return file.Commit();
}

}  // namespace

bool IsTablePath(const std::string& path) { return TargetOf(path).has_value(); }

absl::Status WriteTable(const std::string& path, std::span<const std::string> header, size_t rows,
                        const CellAt& cell) {
  return Save(path, [&](const Target& target, const Output& output) {
    return Write(target, output, header, std::vector<Census>(header.size()), rows, cell);
  });
}

absl::Status WriteTable(const std::string& path, const ArrowCells& cells) {
  return Save(path, [&](const Target& target, const Output& output) {
    return Write(target, output, cells);
  });
}

}  // namespace warpfold::formats
