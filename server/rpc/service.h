// The gRPC service over an engine.

#ifndef WARPFOLD_SERVER_RPC_SERVICE_H_
#define WARPFOLD_SERVER_RPC_SERVICE_H_

#include <memory>

namespace grpc {
class Service;
}

namespace warpfold::rpc {

inline constexpr const char* kServiceName = "warpfold.v1.ReductionService";

// warpfold.v1.ReductionService. None of its handlers blocks. The server must get its contexts
// from Calls::NewAllocator().
std::unique_ptr<grpc::Service> NewService();

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_SERVICE_H_
