// A whole Warpfold server, to run in any process. This header needs no gRPC.

#ifndef WARPFOLD_SERVER_RPC_SERVER_H_
#define WARPFOLD_SERVER_RPC_SERVER_H_

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "server/engine/engine.h"
#include "server/rpc/access_log.h"
#include "server/rpc/limits.h"
#include "server/rpc/metrics.h"
#include "server/rpc/security.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace warpfold::rpc {

class Calls;
class Certificates;
class MetricsPort;

struct ServerOptions {
  // Each is HOST:PORT or unix:PATH. Port 0 picks a free one.
  std::vector<std::string> listen = {"127.0.0.1:0"};
  engine::Options engine;
  Limits limits;
  Security security;
  AccessLog access_log = AccessLog::kOff;
  std::string metrics_listen;  // HOST:PORT for /metrics and /healthz, or empty for none.
  // Called once, on any thread, if the device is lost for good. By then the server reports
  // NOT_SERVING, and has failed its calls with UNAVAILABLE. It must not block.
  std::function<void()> on_device_lost;
};

// The reduction service, with the standard health and reflection services beside it.
class Server {
 public:
  // Returns once it is serving. The back end must outlive it. A stale Unix socket is replaced; a
  // live one, any other file, or a taken port is an error, as is what CheckExposure() refuses.
  static absl::StatusOr<std::unique_ptr<Server>> Start(core::Backend& backend,
                                                       const ServerOptions& options);

  // The same with an engine that is idle, in place of `options.engine`.
  static absl::StatusOr<std::unique_ptr<Server>> Start(std::unique_ptr<engine::Engine> engine,
                                                       const ServerOptions& options);

  // Shuts down with no grace.
  ~Server();

  // Where it listens, in the order asked, with the ports that it picked.
  const std::vector<std::string>& addresses() const { return addresses_; }
  const std::string& address() const { return addresses_.front(); }

  // Empty if it serves no metrics.
  const std::string& metrics_address() const { return metrics_address_; }

  Usage usage() const;

  // Not after Shutdown().
  const engine::Engine& engine() const { return *engine_; }

  // Puts other tokens and certificates into force, for the calls and connections that begin from
  // now on. It must have tokens, TLS and mutual TLS if the server began with them. After an error
  // all stays as it was.
  absl::Status Reload(const Security& security);

  // Reports NOT_SERVING, takes no new call, gives the running ones `grace` to end, and cancels the
  // rest. Returns once they have all finished and the Unix sockets are removed. Not thread-safe.
  void Shutdown(std::chrono::milliseconds grace);

 private:
  Server();

  absl::Status OpenMetricsPort(const std::string& address);
  absl::Status Listen(const std::vector<std::string>& addresses, const Security& security);
  void Watch(const std::stop_token& stop);
  void StopServing(const absl::Status& why);
  void Drain(std::chrono::milliseconds grace);

  std::unique_ptr<engine::Engine> engine_;
  std::unique_ptr<Calls> calls_;
  std::unique_ptr<Certificates> certificates_;
  std::unique_ptr<grpc::Service> service_;
  std::mutex starting_;  // Held while calls may arrive but `server_` is not yet set.
  std::unique_ptr<grpc::Server> server_;
  std::vector<std::string> addresses_;
  std::unique_ptr<MetricsPort> metrics_port_;
  std::string metrics_address_;
  std::jthread watcher_;
};

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_SERVER_H_
