// The files that hold a server's tokens and certificates. It reads them at start, and on SIGHUP.

#ifndef WARPFOLD_SERVER_SECURITY_FILES_H_
#define WARPFOLD_SERVER_SECURITY_FILES_H_

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "server/rpc/security.h"

namespace warpfold::server {

struct SecurityFiles {
  // Sets what these files give, and checks it. An error names the flag. It leaves the path out, in
  // case that is a secret which was given in its place.
  absl::Status Read(rpc::Security& security) const;

  std::optional<std::string> tokens;
  std::optional<std::string> tls_cert;
  std::optional<std::string> tls_key;
  std::optional<std::string> tls_client_ca;
};

}  // namespace warpfold::server

#endif  // WARPFOLD_SERVER_SECURITY_FILES_H_
