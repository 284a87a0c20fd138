// A whole Warpfold server, to run in any process. This header needs no gRPC.

#ifndef WARPFOLD_SERVER_RPC_SERVER_H_
#define WARPFOLD_SERVER_RPC_SERVER_H_

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/core/backend.h"
#include "server/engine/engine.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace warpfold::rpc {

struct ServerOptions {
  // Each is HOST:PORT or unix:PATH. Port 0 picks a free one.
  std::vector<std::string> listen = {"127.0.0.1:0"};
  engine::Options engine;
};

// The reduction service, with the standard health and reflection services beside it.
class Server {
 public:
  // Returns once it is serving. The back end must outlive it. A stale Unix socket is replaced; a
  // live one, any other file, or a taken port is an error.
  static absl::StatusOr<std::unique_ptr<Server>> Start(core::Backend& backend,
                                                       const ServerOptions& options);

  // Shuts down with no grace.
  ~Server();

  // Where it listens, in the order asked, with the ports that it picked.
  const std::vector<std::string>& addresses() const { return addresses_; }
  const std::string& address() const { return addresses_.front(); }

  // Not after Shutdown().
  const engine::Engine& engine() const { return *engine_; }

  // Reports NOT_SERVING, takes no new call, gives the running ones `grace` to end, and cancels the
  // rest. Returns once they have all finished and the Unix sockets are removed. Not thread-safe.
  void Shutdown(std::chrono::milliseconds grace);

 private:
  Server();

  absl::Status Listen(const std::vector<std::string>& addresses);

  std::unique_ptr<engine::Engine> engine_;
  std::unique_ptr<grpc::Service> service_;
  std::unique_ptr<grpc::Server> server_;
  std::vector<std::string> addresses_;
};

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_SERVER_H_
