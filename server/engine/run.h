// A call whose work is a sequence of steps, each on a worker.

#ifndef WARPFOLD_SERVER_ENGINE_RUN_H_
#define WARPFOLD_SERVER_ENGINE_RUN_H_

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/backend/backend.h"
#include "server/engine/reply.h"
#include "server/engine/request.h"

namespace warpfold::engine {

// Admit(), Add() each chunk, End(), then Read() up to the last piece. Any of the first three may
// leave work over: call Continue() for as long as it is busy(). One call runs at a time, on any
// worker, and none may follow an error. Once it has used a worker, destroy it on a worker's thread.
class Run {
 public:
  virtual ~Run() = default;

  // If not, Read() follows Admit().
  virtual bool takes_chunks() const { return true; }

  // The first checks. It is quick enough for any thread.
  virtual absl::Status Admit() { return absl::OkStatus(); }

  // The chunk's bytes must last while the run is busy with it.
  virtual absl::Status Add(core::Worker& /*worker*/, const Chunk& /*chunk*/) {
    return absl::OkStatus();
  }

  virtual absl::Status End(core::Worker& /*worker*/) { return absl::OkStatus(); }

  virtual bool busy() const { return false; }
  virtual absl::Status Continue(core::Worker& /*worker*/) { return absl::OkStatus(); }

  // What the reply is known to need before End(), if nothing is streamed. It may be INT64_MAX.
  virtual int64_t ReplyBytes() const { return 0; }

  // The next piece, which may be empty. It has at most `bytes` of values or of an array, or 1 MiB
  // of a state.
  virtual Outcome Read(core::Worker& worker, int64_t bytes) = 0;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_RUN_H_
