// The jobs that put, read back and query tables.

#ifndef WARPFOLD_SERVER_ENGINE_TABLES_TABLE_JOBS_H_
#define WARPFOLD_SERVER_ENGINE_TABLES_TABLE_JOBS_H_

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/engine/calls/job.h"
#include "server/engine/engine.h"
#include "server/engine/tables/requests.h"

namespace warpfold::engine {

// Its chunks have the stream's bytes as `a`. Its reply describes the table.
absl::StatusOr<std::unique_ptr<Job>> NewPutTableJob(Engine& engine, PutTableRequest request);

// These two answer for the version that the table has now.
absl::StatusOr<std::unique_ptr<Job>> NewGetTableJob(Engine& engine, std::string_view name,
                                                    bool info_only);
absl::StatusOr<std::unique_ptr<Job>> NewQueryJob(Engine& engine, QueryRequest request);

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_TABLES_TABLE_JOBS_H_
