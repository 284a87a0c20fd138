// Work that the command itself spreads over the cores.

#ifndef WARPFOLD_CLIENT_CLI_THREADS_H_
#define WARPFOLD_CLIENT_CLI_THREADS_H_

#include <cstddef>
#include <functional>

#include "absl/status/status.h"

namespace warpfold::cli {

// How many this process may run on.
int UsableCores();

// Calls `work` for each index below `count`, on at most `threads` threads, which are numbered from
// 0. After an error it begins no more calls, and returns that error.
absl::Status ForEach(size_t count, int threads,
                     const std::function<absl::Status(size_t index, int thread)>& work);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_THREADS_H_
