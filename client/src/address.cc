#include "client/src/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <string>

#include "absl/strings/ascii.h"

namespace warpfold::internal {
namespace {

bool IsLoopback(std::string_view address) {
  // A target that names its own DNS server may resolve to anything.
  if (address.find('/') != std::string_view::npos) return false;
  const std::string host = absl::AsciiStrToLower(
      std::string(address.starts_with('[') ? address.substr(1, address.find(']') - 1)
                                           : address.substr(0, address.find(':'))));
  // A connection to the unspecified address reaches this machine too.
  if (in_addr v4{}; inet_pton(AF_INET, host.c_str(), &v4) == 1) {
    return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET || v4.s_addr == INADDR_ANY;
  }
  if (in6_addr v6{}; inet_pton(AF_INET6, host.c_str(), &v6) == 1) {
    return IN6_IS_ADDR_LOOPBACK(&v6) || IN6_IS_ADDR_UNSPECIFIED(&v6);
  }
  return host == "localhost" || host.ends_with(".localhost");
}

}  // namespace

bool IsLocalAddress(std::string_view address) {
  if (address.starts_with("unix:") || address.starts_with("unix-abstract:")) return true;
  for (const std::string_view scheme : {"dns:///", "dns:", "ipv4:", "ipv6:"}) {
    if (address.starts_with(scheme)) address.remove_prefix(scheme.size());
  }
  for (size_t comma = 0; (comma = address.find(',')) != std::string_view::npos;) {
    if (!IsLoopback(address.substr(0, comma))) return false;
    address.remove_prefix(comma + 1);
  }
  return IsLoopback(address);
}

}  // namespace warpfold::internal
