// The Protobuf messages of tables to the engine's types, and back.

#ifndef WARPFOLD_SERVER_RPC_TABLE_CODEC_H_
#define WARPFOLD_SERVER_RPC_TABLE_CODEC_H_

#include "absl/status/statusor.h"
#include "server/engine/reply.h"
#include "server/engine/tables/requests.h"
#include "warpfold/v1/reduction.pb.h"

namespace warpfold::rpc {

// Parsed, a query takes up to fifty times its size.
inline constexpr int kMaxQueryBytes = 1 << 20;

engine::PutTableRequest Decode(const v1::PutTableRequest::Header& message);
absl::StatusOr<engine::QueryRequest> Decode(const v1::QueryTableRequest& message,
                                            const engine::RequestLimits& limits);

void Encode(const engine::TableInfo& info, v1::TableInfo& message);
void Encode(const engine::PlainColumn& column, v1::QueryTableResponse::Column& message);

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_TABLE_CODEC_H_
