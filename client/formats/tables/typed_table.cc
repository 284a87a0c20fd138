// The columns of a Parquet or Arrow IPC file. A source reads its own column of Parquet, batch by
// batch. The columns of IPC are read in one pass, and wait in a spool.

#include <algorithm>
#include <array>
#include <cfloat>
#include <cstring>
#include <map>
#include <utility>

#include "arrow/array.h"
#include "arrow/compute/api_vector.h"
#include "arrow/compute/cast.h"
#include "arrow/compute/exec.h"
#include "arrow/extension_type.h"
#include "arrow/record_batch.h"
#include "client/formats/io/arrow_io.h"
#include "client/formats/io/source.h"
#include "client/formats/io/spool.h"
#include "client/formats/reader.h"
#include "client/formats/tables/batches.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using arrow::Type;
using internal::Invalid;
using ArrayPointer = std::shared_ptr<arrow::Array>;
using TypePointer = std::shared_ptr<arrow::DataType>;

// What a dictionary or an extension type holds.
TypePointer Plain(const TypePointer& type) {
  if (type->id() == Type::DICTIONARY)
    return static_cast<const arrow::DictionaryType&>(*type).value_type();
  return type->id() == Type::EXTENSION
             ? static_cast<const arrow::ExtensionType&>(*type).storage_type()
             : type;
}

// How a column of numbers is read, and the Arrow type whose values are those bytes.
std::optional<std::pair<DType, TypePointer>> NumbersOf(const TypePointer& type) {
  constexpr auto kSame =
      std::to_array<std::pair<Type::type, DType>>({{Type::INT8, DType::kI8},
                                                   {Type::INT16, DType::kI16},
                                                   {Type::INT32, DType::kI32},
                                                   {Type::INT64, DType::kI64},
                                                   {Type::UINT8, DType::kU8},
                                                   {Type::UINT16, DType::kU16},
                                                   {Type::UINT32, DType::kU32},
                                                   {Type::UINT64, DType::kU64},
                                                   {Type::HALF_FLOAT, DType::kF16},
                                                   {Type::FLOAT, DType::kF32},
                                                   {Type::DOUBLE, DType::kF64}});
  for (const auto& [id, dtype] : kSame) {
    if (type->id() == id) return std::pair(dtype, type);
  }
  if (type->id() == Type::BOOL) return std::pair(DType::kBool, arrow::uint8());
  if (type->id() != Type::NA && !arrow::is_decimal(type->id())) return std::nullopt;
  const bool whole =
      type->id() != Type::NA && static_cast<const arrow::DecimalType&>(*type).scale() == 0;
  return whole ? std::pair(DType::kI64, arrow::int64()) : std::pair(DType::kF64, arrow::float64());
}

bool IsBinary(const arrow::DataType& type) {
  return arrow::is_base_binary_like(type.id()) || arrow::is_binary_view_like(type.id()) ||
         type.id() == Type::FIXED_SIZE_BINARY;
}

absl::StatusOr<ArrayPointer> Convert(ArrayPointer array, const TypePointer& to) {
  arrow::compute::ExecContext context(Pool());
  if (array->type_id() == Type::EXTENSION)
    return Convert(static_cast<const arrow::ExtensionArray&>(*array).storage(), to);
  if (array->type_id() == Type::DICTIONARY) {
    const auto& coded = static_cast<const arrow::DictionaryArray&>(*array);
    WARPFOLD_ASSIGN_OR_RETURN(const ArrayPointer values, Convert(coded.dictionary(), to));
    return FromArrow(arrow::compute::Take(*values, *coded.indices(),
                                          arrow::compute::TakeOptions::Defaults(), &context));
  }
  const TypePointer from = array->type();
  // By way of its digits, a decimal is rounded correctly. A duration's text has no unit.
  const bool by_text = to->id() == Type::LARGE_BINARY
                           ? !IsBinary(*from)
                           : arrow::is_decimal(from->id()) && to->id() == Type::DOUBLE;
  const TypePointer same_unit =
      from->id() == Type::DURATION ? arrow::duration(arrow::TimeUnit::NANO) : from;
  for (const TypePointer& step : {same_unit, by_text ? arrow::large_utf8() : from, to}) {
    if (array->type()->Equals(*step)) continue;
    WARPFOLD_ASSIGN_OR_RETURN(
        array, FromArrow(arrow::compute::Cast(*array, step, arrow::compute::CastOptions::Safe(),
                                              &context)));
  }
  return array;
}

// So that the text of a time or a decimal does not depend on its unit or scale.
std::string WithoutIdleZeros(std::string_view text) {
  if (text.starts_with("0E")) return "0";
  const size_t point = text.find('.');
  if (point == std::string_view::npos) return std::string(text);
  const size_t end = std::min(text.find_first_not_of("0123456789", point + 1), text.size());
  const size_t last = text.find_last_not_of('0', end - 1);
  return std::string(text.substr(0, last == point ? point : last + 1)).append(text.substr(end));
}

// Its values, with 0 for a null; or with `presence`, whether each is there.
void Unpack(const arrow::Array& array, bool presence, std::vector<std::byte>& bytes) {
  const size_t size = presence ? 1 : array.type()->byte_width();
  bytes.assign(array.length() * size, std::byte{1});
  if (!presence && array.null_count() < array.length()) {
    std::memcpy(bytes.data(), array.data()->buffers[1]->data() + array.offset() * size,
                bytes.size());
  }
  for (int64_t i = 0; array.null_count() > 0 && i < array.length(); ++i) {
    if (array.IsNull(i)) std::memset(&bytes[i * size], 0, size);
  }
}

// Gives checked batches in slices of a bounded size.
class Slices {
 public:
  static absl::StatusOr<Slices> Of(const BatchFile& file, const std::vector<int>& columns) {
    Slices slices;
    WARPFOLD_ASSIGN_OR_RETURN(slices.batches_, FromArrow(file.read(columns)));
    return slices;
  }

  absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> Next() {
    constexpr int64_t kMostRows = 64 << 10;
    while (!batch_ || taken_ == batch_->num_rows()) {
      batch_.reset();
      WARPFOLD_ASSIGN_OR_RETURN(batch_, FromArrow(batches_()));
      if (!batch_) return nullptr;
      WARPFOLD_RETURN_IF_ERROR(FromArrow(batch_->ValidateFull()));
      taken_ = 0;
    }
    const int64_t rows = std::min(kMostRows, batch_->num_rows() - taken_);
    return batch_->Slice(std::exchange(taken_, taken_ + rows), rows);
  }

 private:
  Batches batches_;
  std::shared_ptr<arrow::RecordBatch> batch_;
  int64_t taken_ = 0;
};

std::vector<int> InOrder(const std::vector<size_t>& indices) {
  std::vector<int> columns(indices.begin(), indices.end());
  std::ranges::sort(columns);
  columns.erase(std::ranges::unique(columns).begin(), columns.end());
  return columns;
}

class TypedTable final : public Reader, public std::enable_shared_from_this<TypedTable> {
 public:
  TypedTable(BatchFile file, int64_t size)
      : file_(std::move(file)), size_(size), arrays_(NameColumns(file_.schema->field_names())) {
    for (size_t i = 0; i < arrays_.size(); ++i) {
      const TypePointer type = TypeOf(i);
      arrays_[i].words =
          IsBinary(*type) || arrow::is_temporal(type->id()) || type->id() == Type::DURATION;
      has_fraction_.push_back(arrow::is_temporal(type->id()) || arrow::is_decimal(type->id()));
      const auto numbers = NumbersOf(type);
      arrays_[i].dtype =
          Invalid("it holds {}, which is not read as numbers", type->ToString().substr(0, 100));
      if (numbers) arrays_[i].dtype = numbers->first;
      arrays_[i].is_rounded = arrow::is_decimal(type->id()) && numbers->first == DType::kF64 &&
                              static_cast<const arrow::DecimalType&>(*type).precision() > DBL_DIG;
    }
  }

  std::span<const StoredArray> arrays() const override { return arrays_; }
  const BatchFile* batches() const override { return &file_; }

  absl::Status Load(const std::vector<size_t>& wanted) override {
    std::vector<size_t> indices = wanted;
    std::erase_if(indices, [this](size_t i) { return !arrays_[i].dtype.ok(); });
    std::vector<size_t> uncounted = indices;
    std::erase_if(uncounted, [this](size_t i) { return file_.counts[i].has_value(); });
    if (!uncounted.empty()) WARPFOLD_RETURN_IF_ERROR(Scan(InOrder(uncounted)));
    for (const size_t i : indices) {
      const auto [rows, nulls] = *file_.counts[i];
      WARPFOLD_RETURN_IF_ERROR(CheckRows(rows));
      arrays_[i].shape = {rows};
      arrays_[i].missing = nulls;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Source>> Read(size_t index,
                                               const std::string& label) const override {
    if (arrays_[index].missing == 0) return MakeSource(index, false, label);
    return Invalid("it has nulls, which cannot be kept here");
  }

  absl::StatusOr<Masked> ReadMasked(size_t index, const std::string& label) const override {
    return Masked{MakeSource(index, false, label), MakeSource(index, true, label)};
  }

  absl::StatusOr<Cursor> ReadText(const std::vector<size_t>& indices) const override {
    for (const size_t i : indices) {
      if (!arrays_[i].words) WARPFOLD_RETURN_IF_ERROR(arrays_[i].dtype.status());
    }
    const std::vector<int> columns = InOrder(indices);
    WARPFOLD_ASSIGN_OR_RETURN(Slices slices, Slices::Of(file_, columns));
    return [self = shared_from_this(), slices, indices, columns,
            trimmed = std::vector<std::string>(indices.size()), texts = std::vector<ArrayPointer>(),
            next = int64_t{0}](TextRow& row) mutable -> absl::StatusOr<bool> {
      if (texts.empty() || next == texts[0]->length()) {
        WARPFOLD_ASSIGN_OR_RETURN(const auto batch, slices.Next());
        if (!batch) return false;
        texts.clear();
        next = 0;
        for (const size_t i : indices) {
          const auto place =
              std::ranges::lower_bound(columns, static_cast<int>(i)) - columns.begin();
          WARPFOLD_ASSIGN_OR_RETURN(
              texts.emplace_back(),
              Convert(batch->column(static_cast<int>(place)), arrow::large_binary()));
        }
      }
      row.cells.assign(texts.size(), std::nullopt);
      for (size_t i = 0; i < texts.size(); ++i) {
        if (texts[i]->IsNull(next)) continue;
        row.cells[i] = static_cast<const arrow::LargeBinaryArray&>(*texts[i]).GetView(next);
        if (self->has_fraction_[indices[i]])
          row.cells[i] = trimmed[i] = WithoutIdleZeros(*row.cells[i]);
      }
      ++next;
      return true;
    };
  }

 private:
  TypePointer TypeOf(size_t index) const {
    return Plain(file_.schema->field(static_cast<int>(index))->type());
  }

  absl::Status CheckRows(int64_t rows) const {
    const int64_t limit = (int64_t{1} << 31) + 64 * size_;
    if (rows >= 0 && rows <= limit) return absl::OkStatus();
    return Invalid("it is over the limit of {} rows for a file of its size", limit);
  }

  // Counts the rows and nulls of these columns, and spools them if they are costly to read again.
  absl::Status Scan(const std::vector<int>& columns) {
    WARPFOLD_ASSIGN_OR_RETURN(Slices slices, Slices::Of(file_, columns));
    const auto spool = std::make_shared<Spool>();
    const Track empty(spool, (512 << 10) / columns.size() + 256);
    std::vector<std::array<Track, 2>> tracks(columns.size(), {empty, empty});
    std::vector<BatchFile::Counts> counts(columns.size());
    for (std::vector<std::byte> bytes;;) {
      WARPFOLD_ASSIGN_OR_RETURN(const auto batch, slices.Next());
      if (!batch) break;
      for (int i = 0; i < batch->num_columns(); ++i) {
        WARPFOLD_RETURN_IF_ERROR(CheckRows(counts[i].rows += batch->num_rows()));
        counts[i].nulls += batch->column(i)->ComputeLogicalNullCount();
        if (file_.reads_by_column) continue;
        WARPFOLD_ASSIGN_OR_RETURN(const ArrayPointer array,
                                  NumbersIn(batch->column(i), columns[i]));
        for (const bool presence : {false, true}) {
          Unpack(*array, presence, bytes);
          WARPFOLD_RETURN_IF_ERROR(tracks[i][presence ? 1 : 0].Append(bytes));
        }
        WARPFOLD_RETURN_IF_ERROR(CheckInflation(spool->size(), size_, "save it as Parquet"));
      }
    }
    for (size_t i = 0; i < columns.size(); ++i) {
      file_.counts[columns[i]] = counts[i];
      if (!file_.reads_by_column) spooled_.emplace(columns[i], std::move(tracks[i]));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<ArrayPointer> NumbersIn(const ArrayPointer& column, size_t index) const {
    return Convert(column, NumbersOf(TypeOf(index))->second);
  }

  // As Unpack.
  std::unique_ptr<Source> MakeSource(size_t index, bool presence, const std::string& label) const {
    const auto read = [self = shared_from_this(), index, presence, slices = std::optional<Slices>(),
                       left = *file_.counts[index]](std::vector<std::byte>& piece) mutable {
      if (!slices) {
        WARPFOLD_ASSIGN_OR_RETURN(slices, Slices::Of(self->file_, {static_cast<int>(index)}));
      }
      WARPFOLD_ASSIGN_OR_RETURN(const auto batch, slices->Next());
      if (batch ? left.rows < batch->num_rows() : left.rows != 0 || left.nulls != 0) {
        return Invalid("it is damaged: its metadata miscounts its rows or nulls");
      }
      if (!batch) return absl::OkStatus();
      WARPFOLD_ASSIGN_OR_RETURN(const ArrayPointer array, self->NumbersIn(batch->column(0), index));
      left.rows -= array->length();
      left.nulls -= array->null_count();
      Unpack(*array, presence, piece);
      return absl::OkStatus();
    };
    return MakePieceSource(
        presence ? DType::kBool : *arrays_[index].dtype, arrays_[index].shape[0], label,
        file_.reads_by_column ? Producer(read) : spooled_.at(index)[presence ? 1 : 0].Replay());
  }

  BatchFile file_;
  int64_t size_;
  std::vector<StoredArray> arrays_;
  std::vector<bool> has_fraction_;
  // For each column, its values and their presence.
  std::map<size_t, std::array<Track, 2>> spooled_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Reader>> OpenTypedTable(const std::shared_ptr<File>& file) {
  WARPFOLD_RETURN_IF_ERROR(file->KeepPipe(std::nullopt));
  WARPFOLD_ASSIGN_OR_RETURN(BatchFile batches, OpenBatches(file));
  return std::make_shared<TypedTable>(std::move(batches), *file->size());
}

}  // namespace warpfold::formats
