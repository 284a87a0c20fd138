// Facts about gRPC targets.

#ifndef WARPFOLD_CLIENT_SRC_ADDRESS_H_
#define WARPFOLD_CLIENT_SRC_ADDRESS_H_

#include <string_view>

namespace warpfold::internal {

// Whether `address` is a Unix socket or a loopback address, which no proxy can reach for us.
bool IsLocalAddress(std::string_view address);

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_ADDRESS_H_
