// The back end that runs on the host's cores.

#ifndef WARPFOLD_KERNELS_CPU_CPU_BACKEND_H_
#define WARPFOLD_KERNELS_CPU_CPU_BACKEND_H_

#include <memory>

#include "kernels/backend/backend.h"

namespace warpfold::cpu {

struct BackendOptions {
  // The most threads that work on one chunk, the caller's included. 0 means one for each core.
  int threads = 0;
};

std::unique_ptr<core::Backend> NewBackend(const BackendOptions& options);

}  // namespace warpfold::cpu

#endif  // WARPFOLD_KERNELS_CPU_CPU_BACKEND_H_
