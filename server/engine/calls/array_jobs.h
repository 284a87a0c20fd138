// Puts an array in the store, and reads one back.

#ifndef WARPFOLD_SERVER_ENGINE_CALLS_ARRAY_JOBS_H_
#define WARPFOLD_SERVER_ENGINE_CALLS_ARRAY_JOBS_H_

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/engine/calls/job.h"
#include "server/engine/engine.h"
#include "server/engine/request.h"

namespace warpfold::engine {

// The bytes of a streamed array come in `ChunkMessage::a`, cut anywhere. The array appears, or an
// upload ends, only once the chunks have ended. The reply describes the array that appeared, if one
// did.
absl::StatusOr<std::unique_ptr<Job>> NewPutJob(Engine& engine, PutRequest request);

// The first piece describes the array. It stays the same to the last, whatever becomes of its name.
absl::StatusOr<std::unique_ptr<Job>> NewGetJob(Engine& engine, std::string_view name,
                                               bool info_only);

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_CALLS_ARRAY_JOBS_H_
