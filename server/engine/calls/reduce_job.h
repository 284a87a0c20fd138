// One request whose inputs or results may be streamed.

#ifndef WARPFOLD_SERVER_ENGINE_CALLS_REDUCE_JOB_H_
#define WARPFOLD_SERVER_ENGINE_CALLS_REDUCE_JOB_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/engine/calls/job.h"
#include "server/engine/engine.h"
#include "server/engine/request.h"

namespace warpfold::engine {

// It never waits: if the request names files, the job opens them on a worker.
absl::StatusOr<std::unique_ptr<Job>> NewReduceJob(Engine& engine, Request request);

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_CALLS_REDUCE_JOB_H_
