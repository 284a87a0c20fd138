// gRPC's own settings: buffers, connections, and the standard services.

#ifndef WARPFOLD_SERVER_RPC_TRANSPORT_H_
#define WARPFOLD_SERVER_RPC_TRANSPORT_H_

#include "server/rpc/security.h"

namespace grpc {
class ServerBuilder;
}  // namespace grpc

namespace warpfold::rpc {

class Calls;

// Call it before making a builder, which then serves health and reflection.
void EnableStandardServices();

// Applies the limits of `calls`, and makes it the keeper of the server's calls.
void Configure(grpc::ServerBuilder& builder, Calls& calls, const Security& security);

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_TRANSPORT_H_
