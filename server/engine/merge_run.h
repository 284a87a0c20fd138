// Combines partial states. Their bytes come in `Chunk::a`.

#ifndef WARPFOLD_SERVER_ENGINE_MERGE_RUN_H_
#define WARPFOLD_SERVER_ENGINE_MERGE_RUN_H_

#include <memory>

#include "server/engine/engine.h"
#include "server/engine/request.h"
#include "server/engine/run.h"

namespace warpfold::engine {

std::unique_ptr<Run> NewMergeRun(Engine& engine, MergeRequest request);

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_MERGE_RUN_H_
