// Parquet and Arrow IPC files as record batches.

#ifndef WARPFOLD_CLIENT_FORMATS_TABLES_BATCHES_H_
#define WARPFOLD_CLIENT_FORMATS_TABLES_BATCHES_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "arrow/result.h"
#include "arrow/type_fwd.h"
#include "client/formats/io/file.h"

namespace warpfold::formats {

// Gives the next batch, or null at the end.
using Batches = std::function<arrow::Result<std::shared_ptr<arrow::RecordBatch>>()>;

struct BatchFile {
  struct Counts {
    int64_t rows = 0;
    int64_t nulls = 0;
  };

  std::shared_ptr<arrow::Schema> schema;
  // For each column, what the file's metadata says, if it does.
  std::vector<std::optional<Counts>> counts;
  // Whether to read one column costs much less than to read all.
  bool reads_by_column = false;
  // Starts a reading of these columns, which are in order and not nested. Thread-safe.
  std::function<arrow::Result<Batches>(const std::vector<int>& columns)> read;
};

// `file` has a size, and starts like one of those formats.
absl::StatusOr<BatchFile> OpenBatches(const std::shared_ptr<File>& file);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_TABLES_BATCHES_H_
