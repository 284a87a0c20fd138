// The credentials of a server's ports, whose certificates can be replaced while it serves.

#ifndef WARPFOLD_SERVER_RPC_CERTIFICATES_H_
#define WARPFOLD_SERVER_RPC_CERTIFICATES_H_

#include <list>
#include <memory>
#include <mutex>
#include <utility>

#include "server/rpc/security.h"

namespace grpc {
class ServerCredentials;
}

namespace warpfold::rpc {

// It must outlive the gRPC server. Its settings must have passed CheckTls(). Thread-safe.
class Certificates {
 public:
  explicit Certificates(Security security) : security_(std::move(security)) {}

  // For one address. Without a certificate they are plain text.
  std::shared_ptr<grpc::ServerCredentials> NewCredentials();

  // For the connections that begin from now on. It cannot turn TLS, or mutual TLS, on or off.
  void Replace(const Security& security);

 private:
  struct Port {
    Certificates& owner;
    bool current = false;  // Whether gRPC has the latest certificates for it.
  };

  std::mutex mutex_;
  Security security_;
  std::list<Port> ports_;
};

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_CERTIFICATES_H_
