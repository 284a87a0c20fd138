// A query whose names and types have been checked against one version of a table.

#ifndef WARPFOLD_SERVER_ENGINE_TABLES_BOUND_QUERY_H_
#define WARPFOLD_SERVER_ENGINE_TABLES_BOUND_QUERY_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/table/aggregates.h"
#include "server/engine/store/resident_table.h"
#include "server/engine/tables/host_table.h"
#include "server/engine/tables/requests.h"

namespace warpfold::engine {

// It points into the table and the request.
struct BoundQuery {
  struct BoundCondition {
    const TableColumn* column;
    const Condition* condition;
  };

  // One column of the result, with no values yet, and where those come from.
  struct Output {
    HostColumn column;
    Op op;
    int64_t first = 0;    // Among a group's values of that operation.
    size_t position = 0;  // Among the aggregates.
  };

  // Aggregates that share their passes.
  struct Step {
    const TableColumn* a = nullptr;  // Null to count rows.
    const TableColumn* b = nullptr;
    core::Query query;
    std::vector<Output> outputs;
  };

  // It takes no time in proportion to the rows.
  static absl::StatusOr<BoundQuery> Bind(const ResidentTable& table, const QueryRequest& request);

  std::vector<BoundCondition> conditions;
  std::vector<const TableColumn*> keys;
  std::vector<Step> steps;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_TABLES_BOUND_QUERY_H_
