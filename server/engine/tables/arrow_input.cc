#include "server/engine/tables/arrow_input.h"

#include <arrow/array/array_base.h>
#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/reader.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <fmt/core.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "kernels/types/sizes.h"
#include "kernels/types/status_macros.h"
#include "server/engine/tables/arrow_columns.h"

namespace warpfold::engine {
namespace {

// Leases what Arrow allocates for one call. Thread-safe.
class LeasedPool final : public arrow::ProxyMemoryPool {
 public:
  explicit LeasedPool(core::MemoryBudget& budget)
      : ProxyMemoryPool(arrow::system_memory_pool()), lease_(budget) {}

  using ProxyMemoryPool::Allocate;
  using ProxyMemoryPool::Free;
  using ProxyMemoryPool::Reallocate;

  arrow::Status Allocate(int64_t size, int64_t alignment, uint8_t** out) override {
    ARROW_RETURN_NOT_OK(Change(0, size));
    return ProxyMemoryPool::Allocate(size, alignment, out);
  }

  arrow::Status Reallocate(int64_t old_size, int64_t size, int64_t alignment,
                           uint8_t** pointer) override {
    ARROW_RETURN_NOT_OK(Change(old_size, size));
    return ProxyMemoryPool::Reallocate(old_size, size, alignment, pointer);
  }

  void Free(uint8_t* buffer, int64_t size, int64_t alignment) override {
    ProxyMemoryPool::Free(buffer, size, alignment);
    const std::lock_guard lock(mutex_);
    lease_.Resize(lease_.bytes() - size).IgnoreError();  // Shrinking cannot fail.
  }

  // What a failure of Arrow's means. `what` is as in "the Arrow stream".
  absl::Status Explain(std::string_view what, const arrow::Status& status) {
    if (status.ok()) return absl::OkStatus();
    const std::lock_guard lock(mutex_);
    if (!refusal_.ok()) return refusal_;
    return absl::InvalidArgumentError(
        fmt::format("{} cannot be read: {}", what, Excerpt(status.message())));
  }

 private:
  arrow::Status Change(int64_t from, int64_t to) {
    if (to < 0) return arrow::Status::Invalid("a size is negative");
    const std::lock_guard lock(mutex_);
    const int64_t bytes = core::SaturatingSum(lease_.bytes() - from, to);
    const absl::Status status =
        bytes <= kMaxInflatedBytes
            ? lease_.Resize(bytes)
            : absl::ResourceExhaustedError(fmt::format(
                  "the data inflates to more than the limit of {} bytes at a time. Write it in "
                  "smaller batches",
                  kMaxInflatedBytes));
    refusal_.Update(status);
    return status.ok() ? arrow::Status::OK() : arrow::Status::OutOfMemory("refused");
  }

  std::mutex mutex_;
  core::MemoryBudget::Lease lease_;
  absl::Status refusal_;
};

// Keeps what a decoder finds.
struct Findings final : arrow::ipc::Listener {
  arrow::Status OnRecordBatchDecoded(std::shared_ptr<arrow::RecordBatch> decoded) override {
    batch = std::move(decoded);
    return arrow::Status::OK();
  }
  arrow::Status OnEOS() override {
    ended = true;
    return arrow::Status::OK();
  }

  std::shared_ptr<arrow::RecordBatch> batch;
  bool ended = false;
};

// It hands the decoder exactly what that needs next. So each part is copied once, into aligned
// memory, its size is checked before it comes, and no byte after the end goes unnoticed.
class StreamReader final : public ArrowStream {
 public:
  StreamReader(core::MemoryBudget& budget, TableBuilder& builder)
      : pool_(budget), builder_(builder), decoder_(found_, Options(pool_)) {}

  absl::Status Take(core::Worker& worker, Payload bytes) override {
    while (!bytes.empty()) {
      if (found_->ended) {
        return absl::InvalidArgumentError("bytes follow the end of the Arrow stream");
      }
      const int64_t needed = decoder_.next_required_size();
      WARPFOLD_RETURN_IF_ERROR(CheckSize(needed));
      const int64_t count = std::min(needed - filled_, bytes.size());
      WARPFOLD_RETURN_IF_ERROR(Explain(MakeRoom(filled_ + count, needed)));
      bytes.Part(0, count).CopyTo(part_->mutable_data() + filled_);
      bytes = bytes.From(count);
      filled_ += count;
      if (filled_ < needed) break;
      filled_ = 0;
      WARPFOLD_RETURN_IF_ERROR(Explain(decoder_.Consume(std::exchange(part_, nullptr))));
      if (loaders_.empty() && decoder_.schema() != nullptr)
        WARPFOLD_RETURN_IF_ERROR(Declare(*decoder_.schema()));
      if (found_->batch != nullptr)
        WARPFOLD_RETURN_IF_ERROR(Load(worker, *std::exchange(found_->batch, nullptr)));
    }
    return absl::OkStatus();
  }

  absl::Status CheckEnded() const override {
    if (found_->ended && !loaders_.empty()) return absl::OkStatus();
    return absl::InvalidArgumentError(
        loaders_.empty() ? "the Arrow stream ended before its schema"
                         : "the Arrow stream lacks its end-of-stream marker: close its writer");
  }

 private:
  static arrow::ipc::IpcReadOptions Options(arrow::MemoryPool& pool) {
    arrow::ipc::IpcReadOptions options;
    options.memory_pool = &pool;
    options.use_threads = false;
    options.ensure_alignment = arrow::ipc::Alignment::kDataTypeSpecificAlignment;
    return options;
  }

  absl::Status Explain(const arrow::Status& status) {
    return pool_.Explain("the Arrow stream", status);
  }

  absl::Status CheckSize(int64_t bytes) const {
    constexpr int64_t kMaxSchemaBytes = 4 << 20;
    if (bytes <= 0 || (loaders_.empty() && bytes > kMaxSchemaBytes)) {
      return absl::InvalidArgumentError(
          "the data is no Arrow IPC stream, or its schema has more than 4 MiB. An Arrow file, "
          "Parquet or CSV must be written as a stream first");
    }
    if (bytes <= kMaxBatchBytes) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        fmt::format("a record batch has {} bytes; the limit is {}. Send smaller batches", bytes,
                    kMaxBatchBytes));
  }

  // It grows with what has come, not with what the caller says will come.
  arrow::Status MakeRoom(int64_t bytes, int64_t needed) {
    const int64_t size = std::min(needed, 4 * bytes);
    if (part_ != nullptr) return part_->size() < bytes ? part_->Resize(size) : arrow::Status::OK();
    return arrow::AllocateResizableBuffer(size, &pool_).Value(&part_);
  }

  absl::Status Declare(const arrow::Schema& schema) {
    WARPFOLD_ASSIGN_OR_RETURN(std::vector<Field> fields, FieldsOf(schema, builder_));
    for (size_t i = 0; i < fields.size(); ++i) loaders_.emplace_back(builder_, i);
    return builder_.Declare(std::move(fields));
  }

  absl::Status Load(core::Worker& worker, const arrow::RecordBatch& batch) {
    WARPFOLD_RETURN_IF_ERROR(Explain(batch.Validate()));
    const int64_t first = builder_.rows();
    WARPFOLD_RETURN_IF_ERROR(builder_.Reserve(worker, batch.num_rows()));
    for (int i = 0; i < batch.num_columns(); ++i) {
      WARPFOLD_RETURN_IF_ERROR(loaders_[i].Load(worker, *batch.column(i), first));
    }
    return absl::OkStatus();
  }

  LeasedPool pool_;  // First, so that it outlasts all buffers.
  TableBuilder& builder_;
  const std::shared_ptr<Findings> found_ = std::make_shared<Findings>();
  arrow::ipc::StreamDecoder decoder_;
  std::shared_ptr<arrow::ResizableBuffer> part_;
  int64_t filled_ = 0;
  std::vector<ColumnLoader> loaders_;
};

// One reader's position in a file.
class FileCursor final : public arrow::io::RandomAccessFile {
 public:
  FileCursor(File& file, arrow::MemoryPool& pool) : file_(file), pool_(pool) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> GetSize() override { return file_.size(); }
  arrow::Result<int64_t> Tell() const override { return position_; }

  arrow::Status Seek(int64_t position) override {
    position_ = position;
    if (position >= 0 && position <= file_.size()) return arrow::Status::OK();
    return arrow::Status::Invalid("an offset lies outside it");
  }

  arrow::Result<int64_t> Read(int64_t bytes, void* to) override {
    bytes = Available(bytes);
    file_.Read(std::exchange(position_, position_ + bytes),
               {static_cast<std::byte*>(to), static_cast<size_t>(bytes)});
    return bytes;
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t bytes) override {
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> buffer,
                          arrow::AllocateBuffer(Available(bytes), &pool_));
    ARROW_RETURN_NOT_OK(Read(buffer->size(), buffer->mutable_data()));
    return buffer;
  }

 private:
  int64_t Available(int64_t bytes) const {
    return std::max<int64_t>(std::min(bytes, file_.size() - position_), 0);
  }

  File& file_;
  arrow::MemoryPool& pool_;
  int64_t position_ = 0;
};

class ParquetParts final : public ParquetFile {
 public:
  ParquetParts(core::MemoryBudget& budget, File& file, TableBuilder& builder)
      : pool_(budget), file_(file), builder_(builder) {}

  absl::Status Start(core::Worker& worker) {
    return Guarded([&]() -> absl::Status {
      metadata_ = parquet::ParquetFileReader::Open(NewCursor(), Properties())->metadata();
      WARPFOLD_ASSIGN_OR_RETURN(const auto reader, NewReader(-1));
      std::shared_ptr<arrow::Schema> schema;
      WARPFOLD_RETURN_IF_ERROR(Explain(reader->GetSchema(&schema)));
      WARPFOLD_ASSIGN_OR_RETURN(std::vector<Field> fields, FieldsOf(*schema, builder_));
      WARPFOLD_RETURN_IF_ERROR(builder_.Declare(std::move(fields)));
      for (int i = 0; i < metadata_->num_row_groups(); ++i) {
        const int64_t rows = metadata_->RowGroup(i)->num_rows();
        if (rows < 0) return Miscounted();
        starts_.push_back(core::SaturatingSum(starts_.back(), rows));
      }
      return builder_.Reserve(worker, starts_.back());
    });
  }

  int64_t parts() const override { return (std::ssize(starts_) - 1) * columns(); }

  absl::Status Load(core::Worker& worker, int64_t part,
                    const std::function<bool()>& cancelled) override {
    const auto group = static_cast<int>(part / columns());
    const auto column = static_cast<int>(part % columns());
    return Guarded([&]() -> absl::Status {
      WARPFOLD_ASSIGN_OR_RETURN(const auto reader, NewReader(column));
      const auto batches = reader->GetRecordBatchReader({group}, {column});
      WARPFOLD_RETURN_IF_ERROR(Explain(batches.status()));
      ColumnLoader loader(builder_, column);
      for (int64_t row = starts_[group]; row < starts_[group + 1];) {
        if (cancelled()) return absl::CancelledError("the call was cancelled");
        std::shared_ptr<arrow::RecordBatch> batch;
        WARPFOLD_RETURN_IF_ERROR(Explain((*batches)->ReadNext(&batch)));
        if (batch == nullptr || batch->num_rows() > starts_[group + 1] - row) return Miscounted();
        WARPFOLD_RETURN_IF_ERROR(Explain(batch->Validate()));
        WARPFOLD_RETURN_IF_ERROR(loader.Load(worker, *batch->column(0), row));
        row += batch->num_rows();
      }
      return absl::OkStatus();
    });
  }

 private:
  int64_t columns() const { return std::ssize(builder_.columns()); }

  absl::Status Explain(const arrow::Status& status) {
    return pool_.Explain("the Parquet file", status);
  }
  absl::Status Miscounted() {
    return Explain(arrow::Status::Invalid("a row group does not have the rows that it states"));
  }

  // Parquet's library reports some faults by throwing.
  absl::Status Guarded(const std::function<absl::Status()>& body) {
    try {
      return body();
    } catch (const std::exception& fault) {
      return Explain(arrow::Status::Invalid(fault.what()));
    }
  }

  std::shared_ptr<FileCursor> NewCursor() { return std::make_shared<FileCursor>(file_, pool_); }

  parquet::ReaderProperties Properties() {
    parquet::ReaderProperties properties(&pool_);
    properties.enable_buffered_stream();
    properties.set_buffer_size(1 << 20);
    // Its metadata is parsed outside the pool, so it may state no size beyond the file's own.
    const auto most = static_cast<int32_t>(std::min<int64_t>(file_.size(), 100 << 20));
    properties.set_thrift_string_size_limit(most);
    properties.set_thrift_container_size_limit(std::min(most, 1 << 20));
    properties.set_page_checksum_verification(true);
    return properties;
  }

  // For one column, or with -1, for none. Strings keep the file's dictionary, so that each is
  // looked up once for a row group and not for each row.
  absl::StatusOr<std::unique_ptr<parquet::arrow::FileReader>> NewReader(int column) {
    parquet::ArrowReaderProperties properties(/*use_threads=*/false);
    properties.set_pre_buffer(false);
    properties.set_batch_size(1 << 18);
    if (column >= 0 && builder_.columns()[column].dictionary != nullptr) {
      properties.set_read_dictionary(column, true);
    }
    auto reader = parquet::arrow::FileReader::Make(
        &pool_, parquet::ParquetFileReader::Open(NewCursor(), Properties(), metadata_), properties);
    WARPFOLD_RETURN_IF_ERROR(Explain(reader.status()));
    return *std::move(reader);
  }

  LeasedPool pool_;  // First, so that it outlasts all buffers.
  File& file_;
  TableBuilder& builder_;
  std::shared_ptr<parquet::FileMetaData> metadata_;
  std::vector<int64_t> starts_ = {0};  // The first row of each row group, and then the end.
};

}  // namespace

std::unique_ptr<ArrowStream> ArrowStream::Create(core::MemoryBudget& budget,
                                                 TableBuilder& builder) {
  return std::make_unique<StreamReader>(budget, builder);
}

absl::StatusOr<std::unique_ptr<ParquetFile>> ParquetFile::Open(core::MemoryBudget& budget,
                                                               File& file, TableBuilder& builder,
                                                               core::Worker& worker) {
  auto parts = std::make_unique<ParquetParts>(budget, file, builder);
  WARPFOLD_RETURN_IF_ERROR(parts->Start(worker));
  return parts;
}

}  // namespace warpfold::engine
