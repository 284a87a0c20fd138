// The queue between callers and lanes. It knows nothing of what it carries.

#ifndef WARPFOLD_SERVER_ENGINE_BATCHER_H_
#define WARPFOLD_SERVER_ENGINE_BATCHER_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <utility>
#include <vector>

namespace warpfold::engine {

struct Load {
  int64_t bytes = 0;
  int64_t tasks = 0;

  Load operator+(Load other) const { return {bytes + other.bytes, tasks + other.tasks}; }
  bool Within(Load limit) const { return bytes <= limit.bytes && tasks <= limit.tasks; }
};

struct BatchLimits {
  // The most that a small item holds. A larger one gains nothing from company.
  Load small = {.bytes = 128 << 10, .tasks = 256};
  // The most that a batch of small items holds.
  Load batch = {.bytes = 2 << 20, .tasks = 1024};
};

// There is no timer: a batch is whatever piled up while the takers were busy. Large items go one
// at a time, so a backlog of them spreads over the takers. When both kinds wait they take turns,
// so neither holds up the other. Thread-safe.
template <typename Item>
class Batcher {
 public:
  explicit Batcher(const BatchLimits& limits) : limits_(limits) {}

  void Push(Item item, Load load) {
    {
      const std::lock_guard lock(mutex_);
      (load.Within(limits_.small) ? small_ : large_).push_back({std::move(item), load});
    }
    ready_.notify_one();
  }

  // Waits for items, and replaces `batch` with them. Returns false once closed and empty.
  bool Take(std::vector<Item>& batch) {
    batch.clear();
    std::unique_lock lock(mutex_);
    ready_.wait(lock, [this] { return closed_ || !small_.empty() || !large_.empty(); });
    const bool take_small = !small_.empty() && (large_.empty() || !took_small_);
    took_small_ = take_small;
    std::deque<Entry>& queue = take_small ? small_ : large_;
    if (queue.empty()) return false;

    Load total;
    do {
      total = total + queue.front().load;
      batch.push_back(std::move(queue.front().item));
      queue.pop_front();
    } while (take_small && !queue.empty() && (total + queue.front().load).Within(limits_.batch));
    return true;
  }

  int64_t size() const {
    const std::lock_guard lock(mutex_);
    return std::ssize(small_) + std::ssize(large_);
  }

  // Lets the takers go, once they have taken everything.
  void Close() {
    {
      const std::lock_guard lock(mutex_);
      closed_ = true;
    }
    ready_.notify_all();
  }

 private:
  struct Entry {
    Item item;
    Load load;
  };

  const BatchLimits limits_;
  mutable std::mutex mutex_;
  std::condition_variable ready_;
  std::deque<Entry> small_;
  std::deque<Entry> large_;
  bool took_small_ = false;
  bool closed_ = false;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_BATCHER_H_
