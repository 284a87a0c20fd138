// Reads a caller's Arrow IPC stream, or a Parquet file, into a table. Nothing of either is used
// before it has been validated, and what Arrow allocates for it is leased from the budget.

#ifndef WARPFOLD_SERVER_ENGINE_TABLES_ARROW_INPUT_H_
#define WARPFOLD_SERVER_ENGINE_TABLES_ARROW_INPUT_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend/memory_budget.h"
#include "server/engine/inputs/files.h"
#include "server/engine/payload.h"
#include "server/engine/tables/builder.h"

namespace warpfold::engine {

// The most that one record batch may have as it is sent, and that a call may hold inflated.
inline constexpr int64_t kMaxBatchBytes = 256 << 20;
inline constexpr int64_t kMaxInflatedBytes = 1 << 30;

// Not thread-safe.
class ArrowStream {
 public:
  static std::unique_ptr<ArrowStream> Create(core::MemoryBudget& budget, TableBuilder& builder);

  virtual ~ArrowStream() = default;

  virtual absl::Status Take(core::Worker& worker, Payload bytes) = 0;

  // INVALID_ARGUMENT unless the stream has had its end-of-stream marker.
  virtual absl::Status CheckEnded() const = 0;
};

// A part is one column of one row group.
class ParquetFile {
 public:
  // Declares the table's columns, and reserves its rows.
  static absl::StatusOr<std::unique_ptr<ParquetFile>> Open(core::MemoryBudget& budget, File& file,
                                                           TableBuilder& builder,
                                                           core::Worker& worker);

  virtual ~ParquetFile() = default;

  virtual int64_t parts() const = 0;

  // Several workers may call it at once.
  virtual absl::Status Load(core::Worker& worker, int64_t part,
                            const std::function<bool()>& cancelled) = 0;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_TABLES_ARROW_INPUT_H_
