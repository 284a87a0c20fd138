// The loops of one worker. They share the threads of a pool, and end early if their call does.

#ifndef WARPFOLD_KERNELS_CPU_LOOPS_H_
#define WARPFOLD_KERNELS_CPU_LOOPS_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>

#include "absl/status/status.h"
#include "kernels/cpu/thread_pool.h"

namespace warpfold::cpu {

// Once one loop has been cut short, every later one is skipped until the next Watch(). So no loop
// reads what another has left unfinished.
class Loops {
 public:
  // A body that goes through more elements than this asks Stopped() after each such stretch.
  static constexpr int64_t kStretch = 1 << 18;

  explicit Loops(ThreadPool& pool) : pool_(pool) {}

  // As Worker::Watch().
  void Watch(const std::function<bool()>* cancelled) {
    cancelled_ = cancelled;
    stopped_ = false;
  }

  // Any thread of a loop may ask.
  bool Stopped() {
    if (cancelled_ == nullptr) return false;
    const std::scoped_lock lock(mutex_);
    if (!stopped_) stopped_ = (*cancelled_)();
    return stopped_;
  }

  // CANCELLED if Stopped() has said so.
  absl::Status status() const {
    return stopped_ ? absl::CancelledError("the call was cancelled") : absl::OkStatus();
  }

  int threads() const { return pool_.threads(); }

  // These two are as the pool's, and return status().
  template <class Body>
  absl::Status ForEach(size_t count, Body body) {
    pool_.ForEach(count, [&](size_t i) {
      if (!Stopped()) body(i);
    });
    return status();
  }

  template <class Body>
  absl::Status Share(int64_t count, int64_t cost, Body body) {
    pool_.Share(count, cost, [&](int64_t begin, int64_t end) {
      if (!Stopped()) body(begin, end);
    });
    return status();
  }

  // Calls body(i) on this thread, for each i from `begin` up to `end`.
  template <class Body>
  void Walk(int64_t begin, int64_t end, Body body) {
    for (; begin < end && !Stopped(); begin += kStretch) {
      for (int64_t i = begin, last = std::min(end, begin + kStretch); i < last; ++i) body(i);
    }
  }

 private:
  ThreadPool& pool_;
  const std::function<bool()>* cancelled_ = nullptr;
  std::mutex mutex_;
  std::atomic<bool> stopped_ = false;
};

}  // namespace warpfold::cpu

#endif  // WARPFOLD_KERNELS_CPU_LOOPS_H_
