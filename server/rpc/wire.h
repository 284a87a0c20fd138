// gRPC's bytes to messages, and back. None of it needs a connection.
//
// The methods take raw bytes and parse them here. Left to gRPC, a malformed message in a
// stream looks like its end, which would give a wrong answer where the length is open.

#ifndef WARPFOLD_SERVER_RPC_WIRE_H_
#define WARPFOLD_SERVER_RPC_WIRE_H_

#include <grpcpp/support/byte_buffer.h>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/engine/payload.h"
#include "warpfold/v1/reduction.pb.h"

namespace warpfold::rpc {

// Refuses a field that this version lacks, at any depth short of a list of messages. Passing over
// a later version's option would answer another question than the one that was asked.
absl::Status CheckFields(const google::protobuf::Message& message);

// Merges the bytes into `message`, and checks its fields. Copying a ByteBuffer only counts
// references.
absl::Status Merge(grpc::ByteBuffer bytes, google::protobuf::Message& message);
// For a request of a batch, whose fields are its own affair.
absl::Status Merge(engine::Payload bytes, google::protobuf::Message& message);

// How many requests a batch has, without parsing it. It refuses too many, since each two bytes of
// the message could become a hundred.
absl::StatusOr<int> CountRequests(grpc::ByteBuffer bytes, int max_requests);

// Fails with RESOURCE_EXHAUSTED beyond kMaxMessageBytes.
absl::Status Serialize(const google::protobuf::Message& message, grpc::ByteBuffer& bytes);

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_WIRE_H_
