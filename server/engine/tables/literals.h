// Between a column's codes and values, and the values that callers write.

#ifndef WARPFOLD_SERVER_ENGINE_TABLES_LITERALS_H_
#define WARPFOLD_SERVER_ENGINE_TABLES_LITERALS_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend/passes/table_maps.h"
#include "server/engine/literal.h"
#include "server/engine/store/column_type.h"
#include "server/engine/tables/host_table.h"
#include "server/engine/tables/requests.h"

namespace warpfold::engine {

// A condition on codes. It lacks its column, and its members are still on the host.
struct CodeCondition {
  core::RowCondition test;
  std::vector<uint64_t> members;
};

// Every comparison is settled here, exactly, so that the device compares only integers. The code of
// a string is its place in `sorted`. Fails with INVALID_ARGUMENT if the values do not suit.
absl::StatusOr<CodeCondition> ToCodes(const Condition& condition, const ColumnType& type,
                                      std::span<const std::string_view> sorted);

Literal LiteralAt(const HostColumn& column, int64_t index);

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_TABLES_LITERALS_H_
