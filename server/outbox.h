// Hands lines to a writer that may block, without blocking those who post them.

#ifndef WARPFOLD_SERVER_OUTBOX_H_
#define WARPFOLD_SERVER_OUTBOX_H_

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>

namespace warpfold::log {

// It runs the posted writes in order, on a thread of its own. Thread-safe.
class Outbox {
 public:
  // While lines of `capacity` bytes wait, it drops new ones. It later tells `report` how many.
  Outbox(size_t capacity, std::function<void(int64_t)> report)
      : capacity_(capacity),
        report_(std::move(report)),
        thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  void Post(size_t bytes, std::function<void()> write) {
    const std::lock_guard lock(mutex_);
    if (bytes_ >= capacity_) {
      ++dropped_;
      return;
    }
    bytes_ += bytes;
    ++posted_;
    waiting_.emplace_back(bytes, std::move(write));
    changed_.notify_all();
  }

  // Waits until all that was posted is written. It gives up after `patience`, and then does not
  // wait again until the writer has moved on.
  void Flush(std::chrono::milliseconds patience) {
    std::unique_lock lock(mutex_);
    const int64_t wanted = posted_;
    if (stuck_at_ == written_) return;
    if (!changed_.wait_for(lock, patience, [&] { return written_ >= wanted; }))
      stuck_at_ = written_;
  }

 private:
  void Run(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [this] { return !waiting_.empty(); })) {
      const auto [bytes, write] = std::move(waiting_.front());
      waiting_.pop_front();
      const int64_t dropped = waiting_.empty() ? std::exchange(dropped_, 0) : 0;
      bytes_ -= bytes;
      lock.unlock();
      write();
      if (dropped > 0) report_(dropped);
      lock.lock();
      ++written_;
      changed_.notify_all();
    }
  }

  const size_t capacity_;
  const std::function<void(int64_t)> report_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::pair<size_t, std::function<void()>>> waiting_;
  size_t bytes_ = 0;
  int64_t posted_ = 0;
  int64_t written_ = 0;
  int64_t dropped_ = 0;
  int64_t stuck_at_ = -1;
  std::jthread thread_;  // Last, since it uses the rest.
};

}  // namespace warpfold::log

#endif  // WARPFOLD_SERVER_OUTBOX_H_
