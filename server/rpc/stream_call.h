// A call of ReduceStream.

#ifndef WARPFOLD_SERVER_RPC_STREAM_CALL_H_
#define WARPFOLD_SERVER_RPC_STREAM_CALL_H_

#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/server_callback.h>

#include "server/rpc/calls.h"
#include "server/rpc/host.h"

namespace warpfold::rpc {

using StreamReactor = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

// The reactor deletes itself when the call is done.
StreamReactor* StartStreamCall(const Host& host, Call& call);

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_STREAM_CALL_H_
