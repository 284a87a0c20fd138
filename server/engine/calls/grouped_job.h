// A request that one state does not serve: it has groups, a b that is repeated, or an operation
// that holds its input.

#ifndef WARPFOLD_SERVER_ENGINE_CALLS_GROUPED_JOB_H_
#define WARPFOLD_SERVER_ENGINE_CALLS_GROUPED_JOB_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/engine/calls/serial_job.h"
#include "server/engine/engine.h"
#include "server/engine/inputs/checked_request.h"

namespace warpfold::engine {

// It checks at once that its memory can be had, so that a stream that cannot fit is refused before
// its data is sent, but keeps none until some data has come. If it must first read keys or offsets,
// it checks once it has those.
absl::StatusOr<std::unique_ptr<Job>> NewGroupedJob(Engine& engine,
                                                   std::shared_ptr<CheckedRequest> request);

// The same, but it holds no memory until its first task, so any number may wait for their turn.
std::unique_ptr<Job> NewDeferredGroupedJob(Engine& engine, std::shared_ptr<CheckedRequest> request,
                                           ReplyRoom room);

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_CALLS_GROUPED_JOB_H_
