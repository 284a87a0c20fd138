// Threads that help whoever has a loop to share.

#ifndef WARPFOLD_KERNELS_CPU_THREAD_POOL_H_
#define WARPFOLD_KERNELS_CPU_THREAD_POOL_H_

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

namespace warpfold::cpu {

// Thread-safe: several loops may run at once.
class ThreadPool {
 public:
  explicit ThreadPool(int helpers);

  // With the caller's.
  int threads() const { return static_cast<int>(helpers_.size()) + 1; }

  // Calls body(i) for each i in [0, count), on this thread and on any helpers that are free, and
  // returns when all the calls have.
  void ForEach(size_t count, const std::function<void(size_t)>& body);

  // Calls body(begin, end) for parts of [0, count). `cost` is that of the whole, in elements.
  void Share(int64_t count, int64_t cost, const std::function<void(int64_t, int64_t)>& body);

  // The cost that repays waking a thread.
  static constexpr int64_t kShareCost = 1 << 16;

 private:
  struct Loop {
    const std::function<void(size_t)>* body;
    size_t count;
    size_t started = 0;
    size_t finished = 0;
  };

  void Help(const std::stop_token& stop);
  void RunOne(Loop& loop, std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable_any opened_;
  std::condition_variable finished_;
  std::deque<Loop*> open_;             // The loops that have calls left to start.
  std::vector<std::jthread> helpers_;  // Last, so that they stop first.
};

}  // namespace warpfold::cpu

#endif  // WARPFOLD_KERNELS_CPU_THREAD_POOL_H_
