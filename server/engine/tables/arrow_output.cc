#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "server/engine/tables/host_table.h"

namespace warpfold::engine {
namespace {

using Kind = ColumnType::Kind;

std::shared_ptr<arrow::DataType> NumberType(DType dtype) {
  switch (dtype) {  // clang-format off
    case DType::kBool: return arrow::boolean();
    case DType::kI8: return arrow::int8();
    case DType::kI16: return arrow::int16();
    case DType::kI32: return arrow::int32();
    case DType::kI64: return arrow::int64();
    case DType::kU8: return arrow::uint8();
    case DType::kU16: return arrow::uint16();
    case DType::kU32: return arrow::uint32();
    case DType::kU64: return arrow::uint64();
    case DType::kF16: return arrow::float16();
    case DType::kF32: return arrow::float32();
    default: return arrow::float64();
  }  // clang-format on
}

std::shared_ptr<arrow::DataType> ValueType(const HostColumn& column) {
  const ColumnType& type = column.type;
  switch (type.kind) {
    case Kind::kString:
      return arrow::utf8();
    case Kind::kDate:
      return arrow::date32();
    case Kind::kTimestamp:
      return arrow::timestamp(static_cast<arrow::TimeUnit::type>(type.scale / 3), type.zone);
    case Kind::kDecimal:
      return arrow::decimal128(column.wide ? 38 : kMaxDecimalDigits, type.scale);
    case Kind::kNumber:
      break;
  }
  return NumberType(type.dtype);
}

std::shared_ptr<arrow::DataType> TypeOf(const HostColumn& column) {
  if (!column.list) return ValueType(column);
  return arrow::fixed_size_list(ValueType(column), static_cast<int32_t>(*column.list));
}

// A bit for each byte.
std::shared_ptr<arrow::Buffer> Bitmap(std::span<const std::byte> bytes) {
  std::vector<uint8_t> bits(core::CeilDiv<size_t>(bytes.size(), 8));
  for (size_t i = 0; i < bytes.size(); ++i)
    bits[i / 8] |= (bytes[i] != std::byte{0} ? 1 : 0) << i % 8;
  return arrow::Buffer::FromVector(std::move(bits));
}

// It may point into the column.
std::shared_ptr<arrow::ArrayData> Values(const HostColumn& column, int64_t first, int64_t count) {
  arrow::BufferVector buffers(1);
  if (!column.verdicts.empty()) {
    const auto valid = std::as_bytes(std::span(column.verdicts).subspan(first, count));
    if (std::memchr(valid.data(), 0, valid.size()) != nullptr) buffers[0] = Bitmap(valid);
  }
  const std::span<const std::byte> bytes(column.data() + first * column.value_bytes(),
                                         count * column.value_bytes());
  if (column.type.kind == Kind::kString) {
    std::vector<int32_t> offsets = {0};
    std::string text;
    for (int64_t i = first; i < first + count; ++i) {
      if (!column.IsNull(i)) text += column.strings[i];
      offsets.push_back(static_cast<int32_t>(text.size()));
    }
    buffers.push_back(arrow::Buffer::FromVector(std::move(offsets)));
    buffers.push_back(arrow::Buffer::FromString(std::move(text)));
  } else if (column.type.kind == Kind::kDecimal) {
    std::vector<__int128_t> units(count);
    for (int64_t i = 0; i < count; ++i) units[i] = column.Units(first + i);
    buffers.push_back(arrow::Buffer::FromString(
        {reinterpret_cast<const char*>(units.data()), units.size() * sizeof(__int128_t)}));
  } else if (column.type.dtype == DType::kBool) {
    buffers.push_back(Bitmap(bytes));
  } else {
    buffers.push_back(arrow::Buffer::Wrap(bytes.data(), bytes.size()));
  }
  return arrow::ArrayData::Make(ValueType(column), count, std::move(buffers));
}

class StringSink final : public arrow::io::OutputStream {
 public:
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> Tell() const override { return position_; }

  using OutputStream::Write;
  arrow::Status Write(const void* data, int64_t size) override {
    bytes.append(static_cast<const char*>(data), size);
    position_ += size;
    return arrow::Status::OK();
  }

  std::string bytes;

 private:
  int64_t position_ = 0;
};

class StreamWriter final : public ArrowWriter {
 public:
  absl::StatusOr<std::string> Write(const HostTable& table, int64_t first, int64_t count,
                                    bool last) override {
    const arrow::Status status = WriteBatch(table, first, count, last);
    if (status.ok()) return std::exchange(sink_.bytes, {});
    return absl::ResourceExhaustedError("the rows cannot be written as Arrow: " + status.message());
  }

 private:
  arrow::Status WriteBatch(const HostTable& table, int64_t first, int64_t count, bool last) {
    if (writer_ == nullptr) {
      arrow::FieldVector fields;
      for (const HostColumn& column : table.columns) {
        fields.push_back(arrow::field(column.name, TypeOf(column)));
      }
      schema_ = arrow::schema(std::move(fields));
      arrow::ipc::IpcWriteOptions options;
      options.memory_pool = arrow::system_memory_pool();
      options.use_threads = false;
      ARROW_ASSIGN_OR_RAISE(writer_, arrow::ipc::MakeStreamWriter(&sink_, schema_, options));
    }
    if (count > 0) {
      arrow::ArrayDataVector arrays;
      int64_t bytes = 4096;
      for (const HostColumn& column : table.columns) {
        const int64_t each = column.values_in_row();
        arrays.push_back(Values(column, first * each, count * each));
        bytes += count * each * column.value_bytes();
        if (!column.list) continue;
        arrays.back() =
            arrow::ArrayData::Make(TypeOf(column), count, {nullptr}, {arrays.back()}, 0);
      }
      sink_.bytes.reserve(bytes);
      ARROW_RETURN_NOT_OK(
          writer_->WriteRecordBatch(*arrow::RecordBatch::Make(schema_, count, std::move(arrays))));
    }
    return last ? writer_->Close() : arrow::Status::OK();
  }

  StringSink sink_;
  std::shared_ptr<arrow::Schema> schema_;
  std::shared_ptr<arrow::ipc::RecordBatchWriter> writer_;
};

}  // namespace

std::unique_ptr<ArrowWriter> ArrowWriter::Create() { return std::make_unique<StreamWriter>(); }

}  // namespace warpfold::engine
