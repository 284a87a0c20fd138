// The plain HTTP port that serves /metrics and /healthz.

#ifndef WARPFOLD_SERVER_RPC_METRICS_PORT_H_
#define WARPFOLD_SERVER_RPC_METRICS_PORT_H_

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace warpfold::rpc {

class MetricsPort {
 public:
  // They are called on the port's own threads, until it is destroyed.
  struct Pages {
    std::function<std::string()> metrics;
    std::function<bool()> serving;
  };

  // `address` is HOST:PORT. A taken port is an error. The host [::] serves IPv4 and IPv6, or
  // IPv4 alone if there is no IPv6.
  static absl::StatusOr<std::unique_ptr<MetricsPort>> Open(const std::string& address, Pages pages);

  virtual ~MetricsPort() = default;

  // With the port that it picked.
  virtual const std::string& address() const = 0;
};

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_METRICS_PORT_H_
