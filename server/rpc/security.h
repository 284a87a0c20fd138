// Who may call a server: TLS, client certificates and bearer tokens.

#ifndef WARPFOLD_SERVER_RPC_SECURITY_H_
#define WARPFOLD_SERVER_RPC_SECURITY_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/rpc/tokens.h"

namespace warpfold::rpc {

// It applies to every gRPC address of the server.
struct Security {
  // If there are any, every call but a health check must bear one.
  std::vector<Token> tokens;

  // PEM text. The first two turn TLS on. With the third, each client needs a certificate from it.
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;

  // Lets the server listen beyond loopback with neither tokens nor client certificates.
  bool allow_anonymous = false;
};

// Names what is wrong with the TLS settings, which gRPC would not.
absl::Status CheckTls(const Security& security);

// Refuses an address at which anyone on the network could call, unless that is allowed.
absl::Status CheckExposure(std::span<const std::string> addresses, const Security& security);

// What to tell the operator about listening on this address; empty if there is nothing to tell.
std::string ExposureWarning(const std::string& address, const Security& security);

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_SECURITY_H_
