#include "server/rpc/tuning.h"

#include <grpcpp/server_builder.h>

#include "absl/synchronization/mutex.h"
#include "server/rpc/limits.h"

namespace warpfold::rpc {

void TuneProcess() {
  // Debian's Abseil looks for deadlocks at each of gRPC's locks, under one lock for all threads.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

void TuneTransport(grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // A stream's window is fixed at one message's limit. gRPC's bandwidth probe would take a busy
  // server for a long network path, and widen it until 32 MiB wait unread for each stream.
  // Without the probe, gRPC 1.51 opens the connection's window only for the message that is being
  // read, so there each chunk costs two round trips.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kMaxMessageBytes);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  // A chunk should arrive in one frame and few reads.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kMaxMessageBytes);
  builder.AddChannelArgument(GRPC_ARG_TCP_READ_CHUNK_SIZE, 1 << 20);
  builder.AddChannelArgument(GRPC_ARG_TCP_MAX_READ_CHUNK_SIZE, kMaxMessageBytes);
}

}  // namespace warpfold::rpc
