// gRPC's C++ interface takes certificates only once, or from files that it watches without checking
// them. So this uses the C interface, which asks before each handshake.

#include "server/rpc/certificates.h"

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>

#include <string>
#include <type_traits>

#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif

namespace warpfold::rpc {
namespace {

// Owns credentials of the C interface.
template <typename Base, bool = std::is_abstract_v<Base>>
class Wrapped final : public Base {
 public:
  explicit Wrapped(grpc_server_credentials* credentials) : Base(credentials) {}
};

// For an older gRPC, such as 1.51.
template <typename Base>
class Wrapped<Base, true> final : public Base {
 public:
  explicit Wrapped(grpc_server_credentials* credentials)
      : credentials_(credentials, grpc_server_credentials_release) {}

 private:
  // Tokens are checked elsewhere, so nothing sets one.
  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*processor*/) override {}

  int AddPortToServer(const std::string& address, grpc_server* server) override {
    return grpc_server_add_http2_port(server, address.c_str(), credentials_.get());
  }

  const std::unique_ptr<grpc_server_credentials, void (*)(grpc_server_credentials*)> credentials_;
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> Certificates::NewCredentials() {
  const auto fetch = [](void* data, grpc_ssl_server_certificate_config** config) {
    Port& port = *static_cast<Port*>(data);
    const std::lock_guard lock(port.owner.mutex_);
    if (std::exchange(port.current, true)) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    const Security& security = port.owner.security_;
    const grpc_ssl_pem_key_cert_pair pair = {security.tls_key.c_str(), security.tls_cert.c_str()};
    // gRPC 1.51 insists on authorities, even where it asks no client for a certificate.
    const std::string& authorities =
        security.tls_client_ca.empty() ? security.tls_cert : security.tls_client_ca;
    *config = grpc_ssl_server_certificate_config_create(authorities.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  };
  const std::lock_guard lock(mutex_);
  if (security_.tls_cert.empty()) return grpc::InsecureServerCredentials();
  const auto clients = security_.tls_client_ca.empty()
                           ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                           : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
  ports_.push_back({*this});
  return std::make_shared<Wrapped<grpc::ServerCredentials>>(
      grpc_ssl_server_credentials_create_with_options(
          grpc_ssl_server_credentials_create_options_using_config_fetcher(clients, fetch,
                                                                          &ports_.back())));
}

void Certificates::Replace(const Security& security) {
  const std::lock_guard lock(mutex_);
  security_ = security;
  for (Port& port : ports_) port.current = false;
}

}  // namespace warpfold::rpc
