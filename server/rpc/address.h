// The addresses that a server listens on, and the files of its Unix sockets.

#ifndef WARPFOLD_SERVER_RPC_ADDRESS_H_
#define WARPFOLD_SERVER_RPC_ADDRESS_H_

#include <optional>
#include <string>

#include "absl/status/status.h"

namespace warpfold::rpc {

// INVALID_ARGUMENT unless it is HOST:PORT, or unix:PATH with a path that fits a socket address.
absl::Status CheckAddress(const std::string& address);

// The path in unix:PATH, with its percent escapes decoded as gRPC decodes them. Nothing for TCP.
std::optional<std::string> SocketPath(const std::string& address);

// Removes a socket that no server listens on. Fails if anything else is at the path.
absl::Status RemoveStaleSocket(const std::string& path);

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_ADDRESS_H_
