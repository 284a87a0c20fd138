// The queue between callers and lanes. It knows nothing of what it carries.

#ifndef WARPFOLD_SERVER_ENGINE_BATCHER_H_
#define WARPFOLD_SERVER_ENGINE_BATCHER_H_

#include <array>
#include <atomic>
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
// at a time, so a backlog of them spreads over the takers. So do slow ones, whose cost is unknown,
// and a taker may decline those. The kinds that wait take turns, so none holds up another.
// Thread-safe.
template <typename Item>
class Batcher {
 public:
  explicit Batcher(const BatchLimits& limits) : limits_(limits) {}

  void Push(Item item, Load load) {
    {
      const std::lock_guard lock(mutex_);
      queues_[load.Within(limits_.small) ? kSmall : kLarge].push_back({std::move(item), load});
      ++size_;
    }
    ready_.notify_one();
  }

  void PushSlow(Item item) {
    {
      const std::lock_guard lock(mutex_);
      queues_[kSlow].push_back({std::move(item), {}});
      ++size_;
    }
    ready_.notify_all();  // The first to wake may decline it.
  }

  // Waits for items, and replaces `batch` with them. Returns false once closed and empty. After
  // Close() no taker declines anything.
  bool Take(std::vector<Item>& batch, bool slow_too = true) {
    batch.clear();
    std::unique_lock lock(mutex_);
    ready_.wait(lock, [&] { return PassTurn(slow_too || closed_) || closed_; });
    std::deque<Entry>& queue = queues_[last_];
    if (queue.empty()) return false;

    Load total;
    do {
      total = total + queue.front().load;
      batch.push_back(std::move(queue.front().item));
      queue.pop_front();
    } while (last_ == kSmall && !queue.empty() &&
             (total + queue.front().load).Within(limits_.batch));
    size_ -= std::ssize(batch);
    return true;
  }

  int64_t size() const { return size_; }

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

  static constexpr int kSmall = 0;
  static constexpr int kLarge = 1;
  static constexpr int kSlow = 2;
  static constexpr int kKinds = 3;

  // Gives the turn to the next kind that has an item, if any has.
  bool PassTurn(bool slow_too) {
    for (int i = 1; i <= kKinds; ++i) {
      const int kind = (last_ + i) % kKinds;
      if (queues_[kind].empty() || (kind == kSlow && !slow_too)) continue;
      last_ = kind;
      return true;
    }
    return false;
  }

  const BatchLimits limits_;
  std::mutex mutex_;
  std::condition_variable ready_;
  std::array<std::deque<Entry>, kKinds> queues_;
  std::atomic<int64_t> size_ = 0;  // Every new call reads it, so it needs no lock.
  int last_ = kSlow;               // The kind that had the last turn.
  bool closed_ = false;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_BATCHER_H_
