// Combines partial states. Their bytes come in `ChunkMessage::a`.

#ifndef WARPFOLD_SERVER_ENGINE_CALLS_MERGE_JOB_H_
#define WARPFOLD_SERVER_ENGINE_CALLS_MERGE_JOB_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/engine/calls/job.h"
#include "server/engine/engine.h"
#include "server/engine/request.h"

namespace warpfold::engine {

absl::StatusOr<std::unique_ptr<Job>> NewMergeJob(Engine& engine, MergeRequest request);

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_CALLS_MERGE_JOB_H_
