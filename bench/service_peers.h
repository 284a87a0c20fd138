// The baselines of the service's benchmark that involve no gRPC.

#ifndef WARPFOLD_BENCH_SERVICE_PEERS_H_
#define WARPFOLD_BENCH_SERVICE_PEERS_H_

#include <cstddef>
#include <functional>

#include "absl/status/statusor.h"

namespace warpfold::bench {

// A function that copies `bytes` from pinned memory to the GPU, and waits. Fails if there is no
// GPU.
absl::StatusOr<std::function<void()>> MakePinnedCopy(size_t bytes);

// The median milliseconds of PyTorch's sum of `length` floats on all of the host's cores, in a
// python3 process. Fails if that cannot import torch.
absl::StatusOr<double> TimeTorchSum(size_t length, int repeats);

}  // namespace warpfold::bench

#endif  // WARPFOLD_BENCH_SERVICE_PEERS_H_
