// Puts an array in the store, and reads one back.

#ifndef WARPFOLD_SERVER_ENGINE_ARRAY_RUNS_H_
#define WARPFOLD_SERVER_ENGINE_ARRAY_RUNS_H_

#include <memory>
#include <string>

#include "server/engine/engine.h"
#include "server/engine/request.h"
#include "server/engine/run.h"

namespace warpfold::engine {

// The bytes of a streamed array come in `Chunk::a`, cut anywhere. The array appears, or an upload
// ends, only once the chunks have ended. The reply describes the array that appeared, if one did.
std::unique_ptr<Run> NewPutRun(Engine& engine, PutRequest request);

// The first piece describes the array. It stays the same to the last, whatever becomes of its name.
std::unique_ptr<Run> NewGetRun(Engine& engine, std::string name, bool info_only);

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_ARRAY_RUNS_H_
