// Keeps gRPC 1.51 from dropping a good connection.

#ifndef WARPFOLD_CLIENT_SRC_CONNECT_ERRNO_H_
#define WARPFOLD_CLIENT_SRC_CONNECT_ERRNO_H_

#include "absl/base/internal/sysinfo.h"

namespace warpfold::internal {

// Call this before making a channel. gRPC 1.51 takes a lock between connect() and its look at
// errno. The first time that two threads wait for one lock, Abseil looks up the CPU's frequency in
// a file that most kernels lack, and leaves ENOENT behind. Only an internal function does that
// ahead of time.
inline void ProtectConnectErrno() { absl::base_internal::NominalCPUFrequency(); }

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_CONNECT_ERRNO_H_
