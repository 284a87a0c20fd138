// The baseline of the service's benchmark that involves no gRPC.

#ifndef WARPFOLD_BENCH_SERVICE_PINNED_COPY_H_
#define WARPFOLD_BENCH_SERVICE_PINNED_COPY_H_

#include <cstddef>
#include <functional>

#include "absl/status/statusor.h"

namespace warpfold::bench {

// A function that copies `bytes` from pinned memory to the GPU, and waits. Fails if there is no
// GPU.
absl::StatusOr<std::function<void()>> MakePinnedCopy(size_t bytes);

}  // namespace warpfold::bench

#endif  // WARPFOLD_BENCH_SERVICE_PINNED_COPY_H_
