#include "client/cli/threads.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

namespace warpfold::cli {

int UsableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

absl::Status ForEach(size_t count, int threads,
                     const std::function<absl::Status(size_t index, int thread)>& work) {
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  absl::Status first_error;
  const auto serve = [&](int thread) {
    for (size_t index = next++; index < count; index = next++) {
      const absl::Status status = work(index, thread);
      if (status.ok()) continue;
      next = count;
      const std::lock_guard lock(mutex);
      first_error.Update(status);
    }
  };
  std::vector<std::jthread> others;
  for (size_t thread = 1; thread < std::min<size_t>(threads, count); ++thread)
    others.emplace_back(serve, thread);
  serve(0);
  others.clear();
  return first_error;
}

}  // namespace warpfold::cli
