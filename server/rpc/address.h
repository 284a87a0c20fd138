// The addresses that a server listens on, and the files of its Unix sockets.

#ifndef WARPFOLD_SERVER_RPC_ADDRESS_H_
#define WARPFOLD_SERVER_RPC_ADDRESS_H_

#include <optional>
#include <string>

#include "absl/status/status.h"

namespace warpfold::rpc {

inline constexpr const char* kPortUnavailable =
    "the port is taken or reserved, or the host is not local";

// INVALID_ARGUMENT unless it is HOST:PORT, or unix:PATH with a path that fits a socket address.
absl::Status CheckAddress(const std::string& address);

// The path in unix:PATH, with its percent escapes decoded as gRPC decodes them. Nothing for TCP.
std::optional<std::string> SocketPath(const std::string& address);

struct HostPort {
  std::string host;  // Without the brackets of an IPv6 address.
  int port = 0;
};

// Nothing unless it is HOST:PORT.
std::optional<HostPort> SplitHostPort(const std::string& address);

// HOST:PORT with another port.
std::string WithPort(const std::string& address, int port);

// Whether only this machine can reach it: a Unix socket, a loopback address, or localhost.
bool IsLocal(const std::string& address);

// False if the kernel has none, or refuses it to this process.
bool HasIpv6();

// Whether another socket has the port at any of the addresses that the host stands for. The host
// "::" stands for those of IPv4 too.
bool IsTaken(const HostPort& where);

// Removes a socket that no server listens on. Fails if anything else is at the path.
absl::Status RemoveStaleSocket(const std::string& path);

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_ADDRESS_H_
