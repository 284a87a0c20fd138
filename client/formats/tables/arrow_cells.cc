#include "client/formats/tables/arrow_cells.h"

#include <algorithm>
#include <utility>

#include "absl/time/time.h"
#include "arrow/array.h"
#include "arrow/io/memory.h"
#include "arrow/ipc/reader.h"
#include "arrow/table.h"
#include "arrow/util/decimal.h"
#include "arrow/util/float16.h"
#include "client/formats/io/arrow_io.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using arrow::Type;

template <typename T>
T ValueAt(const arrow::Array& array, int64_t i) {
  return array.data()->GetValues<T>(1)[i];
}

std::string DecimalAt(const arrow::Array& array, int64_t i) {
  const arrow::Decimal128 units(static_cast<const arrow::Decimal128Array&>(array).GetValue(i));
  const auto scale = static_cast<size_t>(
      std::clamp(static_cast<const arrow::DecimalType&>(*array.type()).scale(), 0, 38));
  std::string digits = arrow::Decimal128(arrow::Decimal128::Abs(units)).ToIntegerString();
  digits.insert(0, std::max(scale + 1, digits.size()) - digits.size(), '0');
  if (scale > 0) digits.insert(digits.size() - scale, ".");
  return units.IsNegative() ? "-" + digits : digits;
}

// In UTC, if it has a zone.
std::string TimestampAt(const arrow::Array& array, int64_t i) {
  const auto& type = static_cast<const arrow::TimestampType&>(*array.type());
  const std::array units = {absl::Seconds(1), absl::Milliseconds(1), absl::Microseconds(1),
                            absl::Nanoseconds(1)};
  const absl::Time time = absl::UnixEpoch() + units[type.unit()] * ValueAt<int64_t>(array, i);
  return absl::FormatTime("%E4Y-%m-%dT%H:%M:%E*S", time, absl::UTCTimeZone()) +
         (type.timezone().empty() ? "" : "Z");
}

Cell CellAt(const arrow::Array& array, int64_t i) {
  if (array.IsNull(i)) return {};
  switch (array.type_id()) {  // clang-format off
    case Type::BOOL: return static_cast<const arrow::BooleanArray&>(array).Value(i);
    case Type::INT8: return int64_t{ValueAt<int8_t>(array, i)};
    case Type::INT16: return int64_t{ValueAt<int16_t>(array, i)};
    case Type::INT32: return int64_t{ValueAt<int32_t>(array, i)};
    case Type::INT64: return ValueAt<int64_t>(array, i);
    case Type::UINT8: return uint64_t{ValueAt<uint8_t>(array, i)};
    case Type::UINT16: return uint64_t{ValueAt<uint16_t>(array, i)};
    case Type::UINT32: return uint64_t{ValueAt<uint32_t>(array, i)};
    case Type::UINT64: return ValueAt<uint64_t>(array, i);
    case Type::HALF_FLOAT:
      return NarrowFloat{arrow::util::Float16::FromBits(ValueAt<uint16_t>(array, i)).ToFloat(),
                         DType::kF16};
    case Type::FLOAT: return NarrowFloat{ValueAt<float>(array, i), DType::kF32};
    case Type::DOUBLE: return ValueAt<double>(array, i);
    case Type::STRING: return static_cast<const arrow::StringArray&>(array).GetString(i);
    case Type::DECIMAL128: return DecimalAt(array, i);
    case Type::TIMESTAMP: return TimestampAt(array, i);
    case Type::DATE32:
      return absl::FormatTime("%E4Y-%m-%d", absl::UnixEpoch() + absl::Hours(24) * ValueAt<int32_t>(array, i),
                              absl::UTCTimeZone());
    default: return array.type()->ToString();  // Only a later server could send it.
  }  // clang-format on
}

ArrowCells::Column ColumnOf(const std::string& name, const arrow::ChunkedArray& chunked) {
  ArrowCells::Column column{name};
  arrow::ArrayVector chunks = chunked.chunks();
  std::shared_ptr<arrow::DataType> type = chunked.type();
  if (type->id() == Type::FIXED_SIZE_LIST) {
    const int64_t size = static_cast<const arrow::FixedSizeListType&>(*type).list_size();
    column.list = size;
    type = type->field(0)->type();
    for (std::shared_ptr<arrow::Array>& chunk : chunks) {
      chunk = static_cast<const arrow::FixedSizeListArray&>(*chunk).values()->Slice(
          0, size * chunk->length());
    }
  }
  column.is_number = arrow::is_numeric(type->id()) || arrow::is_decimal(type->id());
  std::vector<size_t> starts = {0};
  for (const auto& chunk : chunks) starts.push_back(starts.back() + chunk->length());
  column.cell = [chunks, starts](size_t index) {
    const auto chunk = std::ranges::upper_bound(starts, index) - starts.begin() - 1;
    return CellAt(*chunks[chunk], static_cast<int64_t>(index - starts[chunk]));
  };
  return column;
}

arrow::Result<std::shared_ptr<arrow::Table>> ReadTable(std::string stream,
                                                       std::vector<std::string> names) {
  const arrow::ipc::IpcReadOptions options = {
      .memory_pool = Pool(),
      .use_threads = false,
      .ensure_alignment = arrow::ipc::Alignment::kDataTypeSpecificAlignment};
  const auto input =
      std::make_shared<arrow::io::BufferReader>(arrow::Buffer::FromString(std::move(stream)));
  ARROW_ASSIGN_OR_RAISE(const auto reader,
                        arrow::ipc::RecordBatchStreamReader::Open(input, options));
  ARROW_ASSIGN_OR_RAISE(auto table, reader->ToTable());
  ARROW_RETURN_NOT_OK(table->ValidateFull());
  for (int i = static_cast<int>(names.size()); i < table->num_columns(); ++i) {
    names.push_back(table->field(i)->name());
  }
  return table->RenameColumns(names);
}

}  // namespace

absl::StatusOr<ArrowCells> ArrowCells::Read(std::string stream, std::vector<std::string> names) {
  const arrow::Result<std::shared_ptr<arrow::Table>> table =
      ReadTable(std::move(stream), std::move(names));
  if (!table.ok()) {
    return absl::InternalError("the server sent a table that cannot be read: " +
                               table.status().message());
  }
  ArrowCells cells{.rows = static_cast<size_t>((*table)->num_rows()), .table = *table};
  for (int i = 0; i < cells.table->num_columns(); ++i) {
    cells.columns.push_back(ColumnOf(cells.table->field(i)->name(), *cells.table->column(i)));
  }
  return cells;
}

std::vector<ArrowCells::Column> ArrowCells::Flattened() const {
  std::vector<Column> flat;
  for (const Column& column : columns) {
    if (!column.list) flat.push_back(column);
    for (size_t i = 0, size = column.list.value_or(0); i < size; ++i) {
      flat.push_back(
          {.name = fmt::format("{}[{}]", column.name, i),
           .is_number = column.is_number,
           .cell = [&column, i, size](size_t row) { return column.cell(row * size + i); }});
    }
  }
  return flat;
}

}  // namespace warpfold::formats
