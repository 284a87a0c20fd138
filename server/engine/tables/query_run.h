// Runs a query on one version of a table, a step at a time.

#ifndef WARPFOLD_SERVER_ENGINE_TABLES_QUERY_RUN_H_
#define WARPFOLD_SERVER_ENGINE_TABLES_QUERY_RUN_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>

#include "absl/status/status.h"
#include "kernels/table/groups.h"
#include "server/engine/engine.h"
#include "server/engine/store/dictionary.h"
#include "server/engine/tables/bound_query.h"

namespace warpfold::engine {

// Each call waits for the device, and may use any worker. Not thread-safe.
class QueryRun {
 public:
  // The table and the request must outlive it.
  QueryRun(Engine& engine, core::MemoryBudget& budget, const ResidentTable& table,
           const QueryRequest& request, std::function<bool()> cancelled);

  // Checks the query, selects the rows, and finds their groups.
  absl::Status Start(core::Worker& worker);

  // Computes the next aggregates.
  absl::Status Step(core::Worker& worker);

  bool done() const { return next_ == bound_.steps.size(); }

  // Once it is done. Its strings are those of the table.
  const HostTable& result() const { return result_; }

 private:
  struct Ranked {
    std::shared_ptr<const Dictionary::Order> order;
    const uint32_t* ranks = nullptr;  // On the device.
  };

  // The column as kernels see it, where the codes of strings order as the strings do.
  absl::StatusOr<table::Column> Ordered(core::Worker& worker, const TableColumn& column);

  absl::StatusOr<const uint8_t*> SelectRows(core::Worker& worker);
  absl::Status FetchKey(core::Worker& worker, const TableColumn& key);
  absl::Status Hold(int64_t bytes);

  const ResidentTable& table_;
  const QueryRequest& request_;
  core::MemoryBudget& share_;
  const table::Context context_;
  table::Scratch scratch_;
  core::MemoryBudget::Lease result_lease_;
  BoundQuery bound_;
  std::map<const TableColumn*, Ranked> ranked_;
  table::Groups groups_;
  std::vector<uint64_t> counts_;  // For table::Aggregate().
  size_t next_ = 0;
  HostTable result_;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_TABLES_QUERY_RUN_H_
