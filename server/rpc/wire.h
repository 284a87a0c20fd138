// gRPC's bytes to messages, and back. None of it needs a connection.
//
// The methods take raw bytes and parse them here. Left to gRPC, a malformed message in a
// stream looks like its end, which would give a wrong answer where the length is open.

#ifndef WARPFOLD_SERVER_RPC_WIRE_H_
#define WARPFOLD_SERVER_RPC_WIRE_H_

#include <grpcpp/support/byte_buffer.h>

#include "absl/status/status.h"
#include "server/engine/payload.h"
#include "warpfold/v1/reduction.pb.h"

namespace warpfold::rpc {

// Merges the bytes into `message`. Copying a ByteBuffer only counts references.
absl::Status Merge(grpc::ByteBuffer bytes, google::protobuf::Message& message);
absl::Status Merge(engine::Payload bytes, google::protobuf::Message& message);

// The same for a batch. One with too many requests is refused before it is parsed, since each two
// bytes of it could become a hundred.
absl::Status MergeBatch(grpc::ByteBuffer bytes, int max_requests, v1::ReduceBatchRequest& batch);

// Fails with RESOURCE_EXHAUSTED beyond kMaxMessageBytes.
absl::Status Serialize(const google::protobuf::Message& message, grpc::ByteBuffer& bytes);

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_WIRE_H_
