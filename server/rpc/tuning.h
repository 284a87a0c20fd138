// The settings that decide how fast gRPC moves bytes, and in how much memory. The benchmark's
// baseline shares them.

#ifndef WARPFOLD_SERVER_RPC_TUNING_H_
#define WARPFOLD_SERVER_RPC_TUNING_H_

namespace grpc {
class ServerBuilder;
}  // namespace grpc

namespace warpfold::rpc {

// Changes the whole process, so it is for main(), before any use of gRPC.
void TuneProcess();

void TuneTransport(grpc::ServerBuilder& builder);

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_TUNING_H_
