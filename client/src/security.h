// The checks and the messages of TLS and bearer tokens.

#ifndef WARPFOLD_CLIENT_SRC_SECURITY_H_
#define WARPFOLD_CLIENT_SRC_SECURITY_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "warpfold/client.h"

namespace warpfold::internal {

// Refuses credentials that gRPC would abort on, or that would be sent where others can read them.
absl::Status CheckSecurity(std::string_view address, const ClientOptions& options);

// The message of a failed call, without the token, and with the cause if a handshake failed.
std::string ExplainFailure(const std::string& message, const ClientOptions& options);

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_SECURITY_H_
