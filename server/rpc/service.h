// The gRPC service over an engine.

#ifndef WARPFOLD_SERVER_RPC_SERVICE_H_
#define WARPFOLD_SERVER_RPC_SERVICE_H_

#include <memory>

#include "server/engine/engine.h"

namespace grpc {
class Service;
}

namespace warpfold::rpc {

inline constexpr const char* kServiceName = "warpfold.v1.ReductionService";

// gRPC's default, in both directions, so that a stock client works.
inline constexpr int kMaxMessageBytes = 4 << 20;
inline constexpr int kMaxBatchRequests = 4096;

// warpfold.v1.ReductionService. None of its handlers blocks. The engine must outlive every call.
std::unique_ptr<grpc::Service> NewService(engine::Engine& engine);

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_SERVICE_H_
