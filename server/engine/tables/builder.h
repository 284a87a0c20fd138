// Brings a table's rows into the device's memory, and gives them their name.

#ifndef WARPFOLD_SERVER_ENGINE_TABLES_BUILDER_H_
#define WARPFOLD_SERVER_ENGINE_TABLES_BUILDER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "server/engine/store/resident_table.h"
#include "server/engine/tables/requests.h"

namespace warpfold::engine {

// Declare(), then Reserve() and Write() as rows come, then Seal() each column, and Publish(). Until
// then no other call sees the rows. Write() and Seal() may run on several workers at once.
class TableBuilder {
 public:
  // The request must outlive it.
  TableBuilder(Engine& engine, const PutTableRequest& request)
      : engine_(engine), request_(request) {}

  // The table, if it has had an append with the request's id.
  std::optional<TableInfo> FindRepeat() const;

  // For an append: the type of the table's column of that name, if there is one.
  std::optional<ColumnType> TypeInTable(std::string_view name) const;

  core::MemoryBudget& budget() const { return engine_.budget(); }
  core::MemoryBudget& quota() const { return engine_.store().quota(); }

  // How much of that the rows take that are not yet sealed, and their strings.
  int64_t draft_bytes() const;

  // Refuses an append whose columns differ from the table's.
  absl::Status Declare(std::vector<Field> fields);

  int64_t rows() const { return table_.rows; }
  const std::vector<TableColumn>& columns() const { return table_.columns; }

  // Makes room for `count` more rows, all of which must then be written.
  absl::Status Reserve(core::Worker& worker, int64_t count);

  // Copies a column's packed values to the rows from `first` on. `valid` may be empty.
  absl::Status Write(core::Worker& worker, size_t column, int64_t first, Bytes values,
                     std::span<const uint8_t> valid);

  absl::Status Seal(core::Worker& worker, size_t column);

  absl::StatusOr<TableInfo> Publish(core::Worker& worker);

 private:
  struct Draft {
    std::shared_ptr<Allocation> values;
    std::shared_ptr<Allocation> valid;  // From the first null on.
    int64_t nulls = 0;
  };

  absl::StatusOr<TableInfo> Append(core::Worker& worker);
  absl::StatusOr<ResidentTable> Join(core::Worker& worker, const ResidentTable& old);
  absl::Status JoinDictionaries(core::Worker& worker, std::span<const TableColumn* const> added,
                                ResidentTable& joined);
  absl::Status JoinStrings(core::Worker& worker, const TableColumn& added, TableColumn& joined);

  // Gives an allocation room for `needed` bytes, in a new one if it must, and keeps its first
  // `used`.
  absl::Status Grow(core::Worker& worker, std::shared_ptr<Allocation>& allocation, int64_t used,
                    int64_t needed);
  absl::Status Move(core::Worker& worker, std::shared_ptr<Allocation>& allocation, int64_t used,
                    int64_t needed, int64_t wanted);

  Engine& engine_;
  const PutTableRequest& request_;
  ResidentTable table_;
  std::mutex mutex_;  // For the validity of the drafts.
  std::vector<Draft> drafts_;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_TABLES_BUILDER_H_
