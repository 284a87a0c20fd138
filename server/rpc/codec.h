// Protobuf messages to the engine's types, and back.

#ifndef WARPFOLD_SERVER_RPC_CODEC_H_
#define WARPFOLD_SERVER_RPC_CODEC_H_

#include <span>

#include "absl/status/statusor.h"
#include "server/engine/request.h"
#include "warpfold/v1/reduction.pb.h"

namespace warpfold::rpc {

// Several times the number of operations that exist. It bounds the size of one request's reply.
inline constexpr int kMaxOperations = 128;

// The results are views of the messages. Shapes, lengths and options are the engine's to check.
absl::StatusOr<engine::Request> Decode(const v1::ReduceRequest& message,
                                       const engine::RequestLimits& limits = {});
engine::Chunk Decode(const v1::Chunk& message);

v1::Operation Encode(core::Op op);
void Encode(std::span<const engine::Result> results,
            google::protobuf::RepeatedPtrField<v1::Result>& messages);

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_CODEC_H_
