// Who may call a server: TLS, client certificates and bearer tokens.

#ifndef WARPFOLD_SERVER_RPC_SECURITY_H_
#define WARPFOLD_SERVER_RPC_SECURITY_H_

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace warpfold::rpc {

// It applies to every gRPC address of the server.
struct Security {
  // If there are any, every call but a health check must bear one.
  std::vector<std::string> tokens;

  // PEM text. The first two turn TLS on. With the third, each client needs a certificate from it.
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;

  // Lets the server listen beyond loopback with neither tokens nor client certificates.
  bool allow_anonymous = false;
};

// One token a line; blank lines, and spaces around a token, are dropped. There must be a token. An
// error never quotes the text.
absl::StatusOr<std::vector<std::string>> ParseTokens(std::string_view text);

// Names what is wrong with the TLS settings, which gRPC would not.
absl::Status CheckTls(const Security& security);

// Refuses an address at which anyone on the network could call, unless that is allowed.
absl::Status CheckExposure(std::span<const std::string> addresses, const Security& security);

// What to tell the operator about listening on this address; empty if there is nothing to tell.
std::string ExposureWarning(const std::string& address, const Security& security);

// Thread-safe.
class Tokens {
 public:
  explicit Tokens(std::span<const std::string> tokens);

  bool required() const { return !digests_.empty(); }

  // Whether the value of an `authorization` header bears one of the tokens. The time taken tells
  // nothing of them: it compares digests, all of them, each in constant time.
  bool Accept(std::string_view authorization) const;

 private:
  using Digest = std::array<uint8_t, 32>;

  static Digest DigestOf(std::string_view text);

  std::vector<Digest> digests_;
};

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_SECURITY_H_
