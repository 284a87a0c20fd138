// Facts about gRPC targets.

#ifndef WARPFOLD_CLIENT_SRC_ADDRESS_H_
#define WARPFOLD_CLIENT_SRC_ADDRESS_H_

#include <string_view>

namespace warpfold::internal {

// Whether `address` is a Unix socket, or lists only loopback addresses. No proxy can reach those
// for us, and what is sent to them stays on this machine.
bool IsLocalAddress(std::string_view address);

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_ADDRESS_H_
