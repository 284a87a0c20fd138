// Keeps gRPC 1.51 from dropping a good connection.

#ifndef WARPFOLD_CLIENT_SRC_CONNECT_ERRNO_H_
#define WARPFOLD_CLIENT_SRC_CONNECT_ERRNO_H_

#include <atomic>
#include <mutex>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace warpfold::internal {

// Call this before making a channel. gRPC 1.51 takes a lock between connect() and its look at
// errno (grpc/grpc#35064). The first time that two threads wait for one lock, Abseil looks up the
// CPU's frequency in a file that most kernels lack, and leaves ENOENT behind. So this makes two
// threads wait for a lock, once in a process, where that does no harm.
inline void ProtectConnectErrno() {
  static std::once_flag once;
  std::call_once(once, [] {
    const auto is_set = +[](std::atomic<bool>* flag) { return flag->load(); };
    std::atomic<bool> waits = false, may_go = false;
    const absl::Condition until_it_waits(is_set, &waits), until_let_go(is_set, &may_go);
    absl::Mutex mutex;
    const std::jthread first([&] {
      const absl::MutexLock lock(&mutex);
      waits = true;
      mutex.Await(until_let_go);
    });
    const absl::MutexLock lock(&mutex, until_it_waits);
    mutex.AwaitWithTimeout(until_let_go, absl::Microseconds(1));
    may_go = true;
  });
}

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_CONNECT_ERRNO_H_
