// The messages of the streaming methods, and what a job makes of them.

#ifndef WARPFOLD_SERVER_RPC_PROTOCOLS_H_
#define WARPFOLD_SERVER_RPC_PROTOCOLS_H_

#include <grpcpp/support/byte_buffer.h>

#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/engine/calls/job.h"
#include "server/rpc/calls.h"
#include "server/rpc/metrics.h"

namespace warpfold::rpc {

// Serves one call, and holds the messages that its job points into.
class Protocol {
 public:
  // For a streaming method. The call must outlive it.
  static std::unique_ptr<Protocol> For(Method method, Call& call);

  virtual ~Protocol() = default;

  // The job that the first message asks for.
  virtual absl::StatusOr<std::unique_ptr<engine::Job>> NewJob(grpc::ByteBuffer& bytes) = 0;

  // Parses a later message. The chunk lasts until its slot is vacated.
  virtual absl::StatusOr<engine::ChunkMessage> Parse(grpc::ByteBuffer& bytes, int slot) = 0;

  // It may run at the same time as Parse() of another slot.
  virtual void Vacate(int /*slot*/) {}

  // `execution` is given with the last piece. It may run at the same time as Parse().
  virtual absl::Status Serialize(engine::Reply piece, const engine::Execution* execution,
                                 grpc::ByteBuffer& bytes) const = 0;
};

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_PROTOCOLS_H_
