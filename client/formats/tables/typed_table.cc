// The columns of a Parquet or Arrow IPC file. Each source reads its own column, batch by batch.

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "arrow/array.h"
#include "arrow/compute/cast.h"
#include "arrow/compute/exec.h"
#include "arrow/extension_type.h"
#include "arrow/record_batch.h"
#include "client/formats/file_source.h"
#include "client/formats/reader.h"
#include "client/formats/tables/arrow_io.h"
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
  const TypePointer plain = Plain(array->type());
  // By way of its digits, a decimal is rounded correctly.
  const bool by_text = to->id() == Type::LARGE_BINARY
                           ? !IsBinary(*plain)
                           : arrow::is_decimal(plain->id()) && to->id() == Type::DOUBLE;
  if (array->type_id() == Type::EXTENSION)
    array = static_cast<const arrow::ExtensionArray&>(*array).storage();
  arrow::compute::ExecContext context(Pool());
  for (const TypePointer& step : {plain, by_text ? arrow::large_utf8() : plain, to}) {
    if (array->type()->Equals(*step)) continue;
    WARPFOLD_TRY_ASSIGN(array, FromArrow(arrow::compute::Cast(
                                   *array, step, arrow::compute::CastOptions::Safe(), &context)));
  }
  return array;
}

// Gives checked batches in slices of a bounded size.
class Slices {
 public:
  static absl::StatusOr<Slices> Of(const BatchFile& file, const std::vector<int>& columns) {
    Slices slices;
    WARPFOLD_TRY_ASSIGN(slices.batches_, FromArrow(file.read(columns)));
    return slices;
  }

  absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> Next(int64_t most_rows = 64 << 10) {
    while (!batch_ || taken_ == batch_->num_rows()) {
      batch_.reset();
      WARPFOLD_TRY_ASSIGN(batch_, FromArrow(batches_()));
      if (!batch_) return nullptr;
      WARPFOLD_TRY(FromArrow(batch_->ValidateFull()));
      taken_ = 0;
    }
    const int64_t rows = std::min(most_rows, batch_->num_rows() - taken_);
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
      : file_(std::move(file)),
        most_rows_((int64_t{1} << 31) + 64 * size),
        arrays_(NameColumns(file_.schema->field_names())) {
    for (size_t i = 0; i < arrays_.size(); ++i) {
      const TypePointer type = TypeOf(i);
      arrays_[i].words =
          IsBinary(*type) || arrow::is_temporal(type->id()) || type->id() == Type::DURATION;
      const auto numbers = NumbersOf(type);
      arrays_[i].dtype =
          Invalid("it holds {}, which is not read as numbers", type->ToString().substr(0, 100));
      if (numbers) arrays_[i].dtype = numbers->first;
    }
  }

  std::span<const StoredArray> arrays() const override { return arrays_; }

  absl::Status Load(const std::vector<size_t>& wanted) override {
    std::vector<size_t> indices = wanted;
    std::erase_if(indices, [this](size_t i) { return !arrays_[i].dtype.ok(); });
    std::vector<size_t> uncounted = indices;
    std::erase_if(uncounted, [this](size_t i) { return file_.counts[i].has_value(); });
    if (!uncounted.empty()) WARPFOLD_TRY(Count(InOrder(uncounted)));
    for (const size_t i : indices) {
      const auto [rows, nulls] = *file_.counts[i];
      if (rows < 0 || rows > most_rows_) return TooManyRows();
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
      if (!arrays_[i].words) WARPFOLD_TRY(arrays_[i].dtype.status());
    }
    const std::vector<int> columns = InOrder(indices);
    WARPFOLD_TRY_ASSIGN(Slices slices, Slices::Of(file_, columns));
    return [slices, indices, columns, texts = std::vector<ArrayPointer>(),
            next = int64_t{0}](TextRow& row) mutable -> absl::StatusOr<bool> {
      if (texts.empty() || next == texts[0]->length()) {
        WARPFOLD_TRY_ASSIGN(const auto batch, slices.Next());
        if (!batch) return false;
        texts.clear();
        next = 0;
        for (const size_t i : indices) {
          const auto place =
              std::ranges::lower_bound(columns, static_cast<int>(i)) - columns.begin();
          WARPFOLD_TRY_ASSIGN(texts.emplace_back(), Convert(batch->column(static_cast<int>(place)),
                                                            arrow::large_binary()));
        }
      }
      row.cells.clear();
      for (const ArrayPointer& text : texts) {
        row.cells.push_back(
            text->IsNull(next)
                ? std::nullopt
                : std::optional(static_cast<const arrow::LargeBinaryArray&>(*text).GetView(next)));
      }
      ++next;
      return true;
    };
  }

 private:
  TypePointer TypeOf(size_t index) const {
    return Plain(file_.schema->field(static_cast<int>(index))->type());
  }

  absl::Status TooManyRows() const {
    return Invalid("it is over the limit of {} rows for a file of its size", most_rows_);
  }

  absl::Status Count(const std::vector<int>& columns) {
    WARPFOLD_TRY_ASSIGN(Slices slices, Slices::Of(file_, columns));
    std::vector<BatchFile::Counts> counts(columns.size());
    while (true) {
      WARPFOLD_TRY_ASSIGN(const auto batch, slices.Next(INT64_MAX));
      if (!batch) break;
      if (batch->num_rows() > most_rows_ - counts[0].rows) return TooManyRows();
      for (int i = 0; i < batch->num_columns(); ++i) {
        counts[i].rows += batch->num_rows();
        counts[i].nulls += batch->column(i)->ComputeLogicalNullCount();
      }
    }
    for (size_t i = 0; i < columns.size(); ++i) file_.counts[columns[i]] = counts[i];
    return absl::OkStatus();
  }

  // The values, with 0 for a null; or with `presence`, whether each is there.
  std::unique_ptr<Source> MakeSource(size_t index, bool presence, const std::string& label) const {
    const DType dtype = presence ? DType::kBool : *arrays_[index].dtype;
    const auto produce = [self = shared_from_this(), index, presence, size = SizeOf(dtype),
                          slices = std::optional<Slices>(),
                          left = *file_.counts[index]](std::vector<std::byte>& piece) mutable {
      if (!slices) {
        WARPFOLD_TRY_ASSIGN(slices, Slices::Of(self->file_, {static_cast<int>(index)}));
      }
      WARPFOLD_TRY_ASSIGN(const auto batch, slices->Next());
      if (batch ? left.rows < batch->num_rows() : left.rows != 0 || left.nulls != 0) {
        return Invalid("it is damaged: its metadata miscounts its rows or nulls");
      }
      if (!batch) return absl::OkStatus();
      WARPFOLD_TRY_ASSIGN(const ArrayPointer array,
                          Convert(batch->column(0), NumbersOf(self->TypeOf(index))->second));
      left.rows -= array->length();
      left.nulls -= array->null_count();
      piece.resize(array->length() * size, std::byte{1});
      if (!presence && array->null_count() < array->length()) {
        std::memcpy(piece.data(), array->data()->buffers[1]->data() + array->offset() * size,
                    piece.size());
      }
      for (int64_t i = 0; array->null_count() > 0 && i < array->length(); ++i) {
        if (array->IsNull(i)) std::memset(&piece[i * size], 0, size);
      }
      return absl::OkStatus();
    };
    return MakePieceSource(dtype, arrays_[index].shape[0], label, produce);
  }

  BatchFile file_;
  int64_t most_rows_;
  std::vector<StoredArray> arrays_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Reader>> OpenTypedTable(const std::shared_ptr<File>& file) {
  WARPFOLD_TRY(file->KeepPipe(std::nullopt));
  WARPFOLD_TRY_ASSIGN(BatchFile batches, OpenBatches(file));
  return std::make_shared<TypedTable>(std::move(batches), *file->size());
}

}  // namespace warpfold::formats
