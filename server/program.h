// warpfold-server from its flags to its exit status, on whatever back ends it is given.

#ifndef WARPFOLD_SERVER_PROGRAM_H_
#define WARPFOLD_SERVER_PROGRAM_H_

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "server/flags.h"

namespace warpfold::server {

using BackendFactory = std::function<absl::StatusOr<std::unique_ptr<core::Backend>>(const Flags&)>;

struct Backends {
  BackendFactory gpu;
  BackendFactory cpu;
};

// Call it from main(), before any thread starts, and return what it returns.
int Main(int argc, char** argv, const Backends& backends);

}  // namespace warpfold::server

#endif  // WARPFOLD_SERVER_PROGRAM_H_
