// The library's one retry loop.

#ifndef WARPFOLD_CLIENT_SRC_RUNTIME_RETRY_H_
#define WARPFOLD_CLIENT_SRC_RUNTIME_RETRY_H_

#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>
#include <string>

#include "absl/status/status.h"
#include "client/src/runtime/coroutine.h"
#include "warpfold/client.h"

namespace warpfold::internal {

// The wait after `failures` failed attempts. Jitter keeps callers that failed together from coming
// back together.
inline std::chrono::nanoseconds Backoff(const RetryPolicy& policy, int failures) {
  using Seconds = std::chrono::duration<double>;
  constexpr Seconds kLongest = std::chrono::hours(24);  // Keeps the arithmetic in range.
  thread_local std::minstd_rand random(std::random_device{}());
  const Seconds full =
      std::min({Seconds(policy.initial_backoff) * std::exp2(std::min(failures - 1, 64)),
                Seconds(policy.max_backoff), kLongest});
  return std::chrono::duration_cast<std::chrono::nanoseconds>(
      full * std::uniform_real_distribution(0.5, 1.0)(random));
}

// Awaits `attempt()`, a Coroutine<absl::Status>, until it gives anything but UNAVAILABLE or the
// policy is spent. Between attempts, `rewind()` says whether the inputs can be sent again, and
// `sleep(duration)`, a Coroutine<absl::Status>, waits; its error ends the loop.
template <typename Attempt, typename Rewind, typename Sleep>
Coroutine<absl::Status> Retry(RetryPolicy policy, Attempt attempt, Rewind rewind, Sleep sleep) {
  for (int attempts = 1;; ++attempts) {
    const absl::Status status = co_await attempt();
    if (!absl::IsUnavailable(status) || attempts >= policy.max_attempts || !rewind()) {
      co_return status;
    }
    const absl::Status slept = co_await sleep(Backoff(policy, attempts));
    if (!slept.ok()) {
      co_return absl::Status(slept.code(),
                             std::string(slept.message()) +
                                 " while waiting to retry: " + std::string(status.message()));
    }
  }
}

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_RUNTIME_RETRY_H_
