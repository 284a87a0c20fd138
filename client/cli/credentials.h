// The flags for TLS and tokens, and their variables.

#ifndef WARPFOLD_CLIENT_CLI_CREDENTIALS_H_
#define WARPFOLD_CLIENT_CLI_CREDENTIALS_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "warpfold/client.h"

namespace warpfold::cli {

// A flag that is absent follows WARPFOLD_CLIENT_ and its name in capitals. The prefix keeps them
// apart from the variables of a server in the same container, which name its key and its tokens.
struct CredentialFlags {
  std::optional<std::string> token_file;
  bool allow_cleartext_token = false;
  bool tls = false;
  std::optional<std::string> tls_ca;
  std::optional<std::string> tls_cert;
  std::optional<std::string> tls_key;
  std::optional<std::string> tls_server_name;
};

// The flag if it was given, or else the environment variable, unless that is empty.
std::optional<std::string> FlagOrVariable(const std::optional<std::string>& flag,
                                          const char* variable);

// Reads the files. No error shows what they hold.
absl::StatusOr<ClientOptions> ReadCredentials(const CredentialFlags& flags);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_CREDENTIALS_H_
