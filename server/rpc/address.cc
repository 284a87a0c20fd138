#include "server/rpc/address.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdint>
#include <memory>
#include <string_view>
#include <system_error>

namespace warpfold::rpc {
namespace {

constexpr std::string_view kUnixScheme = "unix:";
constexpr size_t kMaxPathBytes = sizeof(sockaddr_un::sun_path) - 1;

// Whether all of `text` is a number that fits `value`.
template <typename T>
bool ParseNumber(std::string_view text, int base, T& value) {
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  return error == std::errc() && stop == text.data() + text.size();
}

// The errno of a connection to the socket; 0 if it is accepted.
int Knock(const std::string& path) {
  const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) return errno;
  sockaddr_un address = {.sun_family = AF_UNIX};
  path.copy(address.sun_path, kMaxPathBytes);
  const int error =
      connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ? 0 : errno;
  close(fd);
  return error;
}

// The errno of binding a socket there, as a server would; 0 if that works.
int TryBind(const addrinfo& address) {
  const int fd = socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd < 0) return errno;
  const int on = 1;
  const int off = 0;
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (address.ai_family == AF_INET6) setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  const int error = bind(fd, address.ai_addr, address.ai_addrlen) == 0 ? 0 : errno;
  close(fd);
  return error;
}

absl::Status SystemError(int error) {
  return absl::FailedPreconditionError(std::generic_category().message(error));
}

}  // namespace

absl::Status CheckAddress(const std::string& address) {
  if (const std::optional<std::string> path = SocketPath(address)) {
    if (!path->empty() && path->size() <= kMaxPathBytes) return absl::OkStatus();
    return absl::InvalidArgumentError(fmt::format("the path in {} has {} bytes; it needs 1 to {}",
                                                  address, path->size(), kMaxPathBytes));
  }
  if (SplitHostPort(address)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      fmt::format("'{}' is neither HOST:PORT, with a port up to 65535, nor unix:PATH", address));
}

std::optional<std::string> SocketPath(const std::string& address) {
  if (!address.starts_with(kUnixScheme)) return std::nullopt;
  std::string path;
  for (size_t i = kUnixScheme.size(); i < address.size(); ++i) {
    uint8_t byte = 0;
    const bool escaped = address[i] == '%' && i + 2 < address.size() &&
                         ParseNumber(address.substr(i + 1, 2), 16, byte);
    path.push_back(escaped ? static_cast<char>(byte) : address[i]);
    if (escaped) i += 2;
  }
  return path;
}

std::optional<HostPort> SplitHostPort(const std::string& address) {
  const size_t colon = address.rfind(':');
  uint16_t port = 0;
  if (address.starts_with(kUnixScheme) || colon == std::string::npos || colon == 0 ||
      !ParseNumber(address.substr(colon + 1), 10, port)) {
    return std::nullopt;
  }
  const bool bracketed = address.front() == '[' && address[colon - 1] == ']';
  return HostPort{.host = bracketed ? address.substr(1, colon - 2) : address.substr(0, colon),
                  .port = port};
}

std::string WithPort(const std::string& address, int port) {
  return fmt::format("{}:{}", address.substr(0, address.rfind(':')), port);
}

bool IsLocal(const std::string& address) {
  const std::optional<HostPort> tcp = SplitHostPort(address);
  if (!tcp) return SocketPath(address).has_value();
  in_addr v4 = {};
  if (inet_pton(AF_INET, tcp->host.c_str(), &v4) == 1) {
    return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  in6_addr v6 = {};
  if (inet_pton(AF_INET6, tcp->host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return tcp->host == "localhost";
}

bool HasIpv6() {
  const int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd >= 0) close(fd);
  return fd >= 0;
}

bool IsTaken(const HostPort& where) {
  if (where.port == 0) return false;
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (getaddrinfo(where.host.c_str(), std::to_string(where.port).c_str(), &hints, &first) != 0) {
    return false;
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  for (const addrinfo* address = first; address != nullptr; address = address->ai_next) {
    if (TryBind(*address) == EADDRINUSE) return true;
  }
  return false;
}

absl::Status RemoveStaleSocket(const std::string& path) {
  struct stat file = {};
  if (lstat(path.c_str(), &file) != 0) {
    return errno == ENOENT ? absl::OkStatus() : SystemError(errno);
  }
  if (!S_ISSOCK(file.st_mode)) {
    return absl::FailedPreconditionError("the path exists, and is not a socket");
  }
  const int error = Knock(path);
  if (error == 0 || error == EAGAIN) {  // EAGAIN: its backlog is full.
    return absl::FailedPreconditionError("another server is listening there");
  }
  if (error != ECONNREFUSED) return SystemError(error);
  return unlink(path.c_str()) == 0 ? absl::OkStatus() : SystemError(errno);
}

}  // namespace warpfold::rpc
