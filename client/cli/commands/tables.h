// What put, get and ls do with tables.

#ifndef WARPFOLD_CLIENT_CLI_COMMANDS_TABLES_H_
#define WARPFOLD_CLIENT_CLI_COMMANDS_TABLES_H_

#include <string>

#include "absl/status/statusor.h"
#include "client/cli/flags.h"
#include "client/cli/output/json.h"
#include "client/cli/session.h"

namespace warpfold::cli {

// For `put --table`.
absl::StatusOr<TableInfo> PutTable(const Flags& flags, const std::string& name);

absl::StatusOr<TableInfo> SaveTable(const Session& session, const std::string& name,
                                    const std::string& path);

Json JsonOf(const TableInfo& table);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_COMMANDS_TABLES_H_
