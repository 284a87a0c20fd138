#include "client/formats/tables/batches.h"

#include <exception>
#include <numeric>
#include <string>
#include <utility>

#include "arrow/buffer.h"
#include "arrow/ipc/reader.h"
#include "arrow/record_batch.h"
#include "client/formats/catalog.h"
#include "client/formats/io/arrow_io.h"
#include "client/src/status.h"
#include "parquet/arrow/reader.h"
#include "parquet/arrow/schema.h"
#include "parquet/metadata.h"
#include "parquet/statistics.h"

namespace warpfold::formats {
namespace {

std::shared_ptr<arrow::io::RandomAccessFile> AsArrowFile(const std::shared_ptr<File>& file) {
  return formats::AsArrowFile(
      [file](int64_t offset, std::span<std::byte> buffer) { return file->ReadAt(offset, buffer); },
      *file->size());
}

arrow::Result<std::shared_ptr<parquet::arrow::FileReader>> ParquetReader(
    const std::shared_ptr<File>& file, std::shared_ptr<parquet::FileMetaData> metadata) {
  // A page at a time, and not a column of a whole row group.
  parquet::ReaderProperties pages(Pool());
  pages.enable_buffered_stream();
  pages.set_buffer_size(256 << 10);
  pages.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties batches(/*use_threads=*/false);
  batches.set_pre_buffer(false);
  batches.set_batch_size(16 << 10);
  parquet::arrow::FileReaderBuilder builder;
  ARROW_RETURN_NOT_OK(builder.Open(AsArrowFile(file), pages, std::move(metadata)));
  return builder.memory_pool(Pool())->properties(batches)->Build();
}

std::optional<BatchFile::Counts> CountsOf(const parquet::FileMetaData& metadata, int leaf) {
  BatchFile::Counts counts = {.rows = metadata.num_rows()};
  if (metadata.schema()->Column(leaf)->max_definition_level() == 0) return counts;
  for (int group = 0; group < metadata.num_row_groups(); ++group) {
    const auto statistics = metadata.RowGroup(group)->ColumnChunk(leaf)->statistics();
    if (!statistics || !statistics->HasNullCount() ||
        __builtin_add_overflow(counts.nulls, statistics->null_count(), &counts.nulls))
      return std::nullopt;
  }
  return counts;
}

arrow::Result<BatchFile> OpenParquet(const std::shared_ptr<File>& file) {
  ARROW_ASSIGN_OR_RAISE(const auto first, ParquetReader(file, nullptr));
  const std::shared_ptr<parquet::FileMetaData> metadata = first->parquet_reader()->metadata();
  BatchFile opened = {.reads_by_column = true};
  ARROW_RETURN_NOT_OK(first->GetSchema(&opened.schema));
  std::vector<int> leaves;
  for (const parquet::arrow::SchemaField& field : first->manifest().schema_fields) {
    leaves.push_back(field.column_index);
    opened.counts.push_back(field.is_leaf() ? CountsOf(*metadata, field.column_index)
                                            : std::nullopt);
  }
  // Each reading makes page readers of its own, so all can share the file's.
  opened.read = [first, leaves](std::vector<int> columns) -> arrow::Result<Batches> {
    for (int& column : columns) column = leaves[column];
    std::vector<int> groups(first->num_row_groups());
    std::iota(groups.begin(), groups.end(), 0);
    ARROW_ASSIGN_OR_RAISE(const std::shared_ptr<arrow::RecordBatchReader> reader,
                          first->GetRecordBatchReader(groups, columns));
    return [first, reader] { return reader->Next(); };
  };
  return opened;
}

arrow::ipc::IpcReadOptions IpcOptions(const std::vector<int>& columns) {
  return {.memory_pool = Pool(), .included_fields = columns, .use_threads = false};
}

arrow::Result<BatchFile> OpenIpcFile(const std::shared_ptr<File>& file) {
  const auto open = [file](const std::vector<int>& columns) {
    return arrow::ipc::RecordBatchFileReader::Open(AsArrowFile(file), IpcOptions(columns));
  };
  ARROW_ASSIGN_OR_RAISE(const auto first, open({}));
  const auto read = [open](const std::vector<int>& columns) -> arrow::Result<Batches> {
    ARROW_ASSIGN_OR_RAISE(const auto reader, open(columns));
    return [reader, next = 0]() mutable -> arrow::Result<std::shared_ptr<arrow::RecordBatch>> {
      if (next == reader->num_record_batches()) return nullptr;
      return reader->ReadRecordBatch(next++);
    };
  };
  return BatchFile{.schema = first->schema(), .read = read};
}

// Arrow stops at an end marker, and also where the bytes end after any batch.
arrow::Status CheckEnd(arrow::io::RandomAccessFile& input) {
  constexpr std::string_view kMarker("\xff\xff\xff\xff\0\0\0\0", 8);
  ARROW_ASSIGN_OR_RAISE(const int64_t size, input.GetSize());
  if (*input.Tell() != size)
    return arrow::Status::Invalid("more bytes follow its end; give each stream a file of its own");
  ARROW_ASSIGN_OR_RAISE(const auto last,
                        input.ReadAt(size - std::ssize(kMarker), std::ssize(kMarker)));
  return last->ToString() == kMarker
             ? arrow::Status::OK()
             : arrow::Status::Invalid("it is truncated: it has no end marker");
}

arrow::Result<BatchFile> OpenIpcStream(const std::shared_ptr<File>& file) {
  using arrow::ipc::RecordBatchStreamReader;
  ARROW_ASSIGN_OR_RAISE(const auto first,
                        RecordBatchStreamReader::Open(AsArrowFile(file), IpcOptions({})));
  const auto read = [file](const std::vector<int>& columns) -> arrow::Result<Batches> {
    const auto input = AsArrowFile(file);
    ARROW_ASSIGN_OR_RAISE(const auto reader,
                          RecordBatchStreamReader::Open(input, IpcOptions(columns)));
    return [reader, input]() -> arrow::Result<std::shared_ptr<arrow::RecordBatch>> {
      ARROW_ASSIGN_OR_RAISE(auto batch, reader->Next());
      if (!batch) ARROW_RETURN_NOT_OK(CheckEnd(*input));
      return batch;
    };
  };
  return BatchFile{.schema = first->schema(), .read = read};
}

}  // namespace

absl::StatusOr<BatchFile> OpenBatches(const std::shared_ptr<File>& file) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::span<const std::byte> probe, file->Peek(kProbeBytes));
  const bool is_parquet = AsText(probe).starts_with("PAR");
  arrow::Result<BatchFile> opened;
  try {
    const bool is_stream = !AsText(probe).starts_with("ARROW");
    opened = is_parquet ? OpenParquet(file) : is_stream ? OpenIpcStream(file) : OpenIpcFile(file);
  } catch (const std::exception& error) {  // Parquet's metadata throws.
    opened = arrow::Status::Invalid(error.what());
  }
  if (!opened.ok()) {
    return internal::Invalid("it starts like {}, but cannot be read: {}",
                             is_parquet ? "Parquet" : "Arrow IPC", opened.status().message());
  }
  opened->counts.resize(opened->schema->num_fields());
  return *std::move(opened);
}

}  // namespace warpfold::formats
