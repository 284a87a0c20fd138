// Protobuf messages to the engine's types, and back.

#ifndef WARPFOLD_SERVER_RPC_CODEC_H_
#define WARPFOLD_SERVER_RPC_CODEC_H_

#include <utility>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "server/engine/reply.h"
#include "server/engine/request.h"
#include "warpfold/v1/reduction.pb.h"

namespace warpfold::rpc {

// Several times the number of operations that exist. It bounds the size of one request's reply.
inline constexpr int kMaxOperations = 128;

// The results are views of the messages. Shapes, lengths and options are the engine's to check.
absl::StatusOr<engine::Request> Decode(const v1::ReduceRequest& message,
                                       const engine::RequestLimits& limits = {});
absl::StatusOr<engine::MergeRequest> Decode(const v1::MergeRequest::Header& message,
                                            const engine::RequestLimits& limits = {});
absl::StatusOr<engine::PutRequest> Decode(const v1::PutArrayRequest::Header& message,
                                          const engine::RequestLimits& limits = {});
engine::ChunkMessage Decode(const v1::Chunk& message);

absl::StatusOr<Op> DecodeOperation(int number);
absl::Status DecodeOptions(const v1::Options& message, core::ReducerOptions& options,
                           core::OrderOptions& order);

v1::Operation Encode(Op op);
void Encode(const engine::Result& result, v1::Result& message);
void Encode(const engine::ArrayInfo& info, v1::ArrayInfo& message);

void Encode(const engine::Engine& engine, const engine::Execution& execution,
            v1::Execution& message);

// Into any message that has `results`, `state` and `stored`.
template <typename Message>
void Encode(engine::Reply reply, Message& message) {
  for (const engine::Result& result : reply.results) Encode(result, *message.add_results());
  if (!reply.bytes.empty()) message.set_state(std::move(reply.bytes));
  for (const engine::ArrayInfo& info : reply.arrays) {
    v1::Stored& stored = *message.add_stored();
    Encode(info, *stored.mutable_array());
    stored.set_nulls(info.nulls);
  }
}

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_CODEC_H_
