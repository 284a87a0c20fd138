// What the calls of one service share.

#ifndef WARPFOLD_SERVER_RPC_HOST_H_
#define WARPFOLD_SERVER_RPC_HOST_H_

#include "server/engine/engine.h"
#include "server/rpc/limits.h"
#include "warpfold/v1/reduction.pb.h"

namespace warpfold::rpc {

struct Host {
  engine::Engine& engine;
  Limits limits;

  void Describe(const engine::Execution& execution, v1::Execution& message) const {
    message.set_backend(engine.backend().name);
    message.set_instance(engine.instance());
    message.set_batch_size(execution.batch_size);
    message.set_queue_seconds(execution.queued.count());
    message.set_compute_seconds(execution.computing.count());
  }
};

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_HOST_H_
