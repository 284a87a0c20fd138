// A request that one state does not serve: it has groups, or an operation that holds its input.

#ifndef WARPFOLD_SERVER_ENGINE_GROUPED_RUN_H_
#define WARPFOLD_SERVER_ENGINE_GROUPED_RUN_H_

#include <memory>

#include "server/engine/engine.h"
#include "server/engine/reduction.h"
#include "server/engine/run.h"

namespace warpfold::engine {

// It leases its memory before it takes any values, or with streamed offsets, once those have ended.
std::unique_ptr<Run> NewGroupedRun(Engine& engine, std::unique_ptr<Reduction> reduction);

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_GROUPED_RUN_H_
