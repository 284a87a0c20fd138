// The calls of the streaming methods. Each reactor deletes itself when its call is done.

#ifndef WARPFOLD_SERVER_RPC_STREAM_CALL_H_
#define WARPFOLD_SERVER_RPC_STREAM_CALL_H_

#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/server_callback.h>

#include "server/rpc/calls.h"
#include "server/rpc/metrics.h"

namespace warpfold::rpc {

using BidiReactor = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;
using ReadReactor = grpc::ServerReadReactor<grpc::ByteBuffer>;
using WriteReactor = grpc::ServerWriteReactor<grpc::ByteBuffer>;

// Of ReduceStream or Merge.
BidiReactor* StartBidiCall(Call& call, Method method);

// Of PutArray or PutTable.
ReadReactor* StartPutCall(Call& call, Method method, grpc::ByteBuffer& reply);

// Of GetArray, GetTable or QueryTable.
WriteReactor* StartGetCall(Call& call, Method method, const grpc::ByteBuffer& request);

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_STREAM_CALL_H_
