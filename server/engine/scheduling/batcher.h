// The queue between callers and workers. It knows nothing of what it carries.

#ifndef WARPFOLD_SERVER_ENGINE_SCHEDULING_BATCHER_H_
#define WARPFOLD_SERVER_ENGINE_SCHEDULING_BATCHER_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <iterator>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>
#include "server/engine/scheduling/pace.h"

namespace warpfold::engine {

struct Load {
  int64_t bytes = 0;
  int64_t items = 0;

  Load operator+(Load other) const { return {bytes + other.bytes, items + other.items}; }
  bool Within(Load limit) const { return bytes <= limit.bytes && items <= limit.items; }
};

struct BatchLimits {
  // The most that a small entry holds. A larger one gains nothing from company.
  Load small = {.bytes = 128 << 10, .items = 256};
  // The most that a batch of small entries holds.
  Load batch = {.bytes = 2 << 20, .items = 1024};
};

// There is no timer: a batch is whatever piled up while the takers were busy. Large entries go one
// at a time, so a backlog of them spreads over the takers. A taker may decline the entries of a
// slow pace. The kinds that wait take turns, so none holds up another.
//
// No more takers wake than there are batches, and the last to go idle is the first, since its
// caches are warm. Thread-safe.
template <typename T>
class Batcher {
 public:
  // One idle taker at a time polls for as long as `poll` before it sleeps. None does after a large
  // entry, since those come in floods that need the cores.
  explicit Batcher(const BatchLimits& limits, std::chrono::microseconds poll = {})
      : limits_(limits), poll_(poll) {}

  bool IsSmall(Load load) const { return load.Within(limits_.small); }

  // For a quick entry that can share a batch.
  void Push(T value, Load load) {
    Enqueue(IsSmall(load) ? kSmall : kLarge, {std::move(value), load});
  }

  void PushAlone(T value, Pace pace) {
    Enqueue(pace == Pace::kQuick  ? kLone
            : pace == Pace::kSlow ? kSlow
                                  : kLong,
            {std::move(value), {}});
  }

  // Waits for entries, and replaces `batch` with them. Returns false once closed and empty. After
  // Close() no taker declines anything.
  bool Take(std::vector<T>& batch, Pace slowest = Pace::kLong) {
    batch.clear();
    Lock lock(mutex_);
    while (!PassTurn(closed_ ? Pace::kLong : slowest)) {
      if (closed_) return false;
      if (Seat* other = Summon()) other->bell.notify_one();  // For what this one declines.
      Wait(lock, slowest);
    }

    std::deque<Entry>& queue = queues_[last_];
    Load total;
    do {
      total = total + queue.front().load;
      batch.push_back(std::move(queue.front().value));
      queue.pop_front();
    } while (last_ == kSmall && !queue.empty() &&
             (total + queue.front().load).Within(limits_.batch));
    size_ -= std::ssize(batch);
    if (last_ <= kLone) small_size_ -= std::ssize(batch);
    SummonAndUnlock(lock);
    return true;
  }

  // Makes the chosen entries of a slow pace quick, so that any taker may have them.
  template <typename Predicate>
  void Hasten(Predicate chosen) {
    Lock lock(mutex_);
    for (const int kind : {kSlow, kLong}) {
      std::deque<Entry>& queue = queues_[kind];
      const auto stays = [&](const Entry& entry) { return !chosen(entry.value); };
      const auto first = std::stable_partition(queue.begin(), queue.end(), stays);
      small_size_ += queue.end() - first;
      std::move(first, queue.end(), std::back_inserter(queues_[kLone]));
      queue.erase(first, queue.end());
    }
    SummonAndUnlock(lock);
  }

  int64_t size() const { return size_; }

  // How many of those are quick, and not large.
  int64_t small_size() const { return small_size_; }

  // Lets the takers go, once they have taken everything.
  void Close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    while (!idle_.empty()) Call(idle_.begin()).bell.notify_one();
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Entry {
    T value;
    Load load;
  };

  // Where a taker waits. It outlasts the wait, so its bell can be rung without the lock.
  struct Seat {
    std::condition_variable bell;
    std::atomic<bool> called = false;
    bool taken = false;
    Pace slowest = Pace::kQuick;
  };

  static constexpr int kSmall = 0;
  static constexpr int kLone = 1;
  static constexpr int kLarge = 2;
  static constexpr int kSlow = 3;
  static constexpr int kLong = 4;
  static constexpr int kKinds = 5;
  static constexpr std::array<Pace, kKinds> kPaces = {Pace::kQuick, Pace::kQuick, Pace::kQuick,
                                                      Pace::kSlow, Pace::kLong};

  void Enqueue(int kind, Entry entry) {
    Lock lock(mutex_);
    queues_[kind].push_back(std::move(entry));
    ++size_;
    if (kind <= kLone) ++small_size_;
    SummonAndUnlock(lock);
  }

  // Returns once the taker is called.
  void Wait(Lock& lock, Pace slowest) {
    const auto vacant = std::ranges::find(seats_, false, &Seat::taken);
    Seat& seat = vacant != seats_.end() ? *vacant : seats_.emplace_back();
    seat.called = false;
    seat.taken = true;
    seat.slowest = slowest;
    // The one that polls stays first in line.
    const bool polls = poll_.count() > 0 && last_ != kLarge && polling_ == nullptr;
    idle_.insert(idle_.end() - (polling_ != nullptr ? 1 : 0), &seat);
    if (polls) Poll(lock, seat);
    seat.bell.wait(lock, [&] { return seat.called.load(); });
    seat.taken = false;
    --called_;
  }

  void Poll(Lock& lock, const Seat& seat) {
    using Clock = std::chrono::steady_clock;
    polling_ = &seat;
    lock.unlock();
    const Clock::time_point end = Clock::now() + poll_;
    // The caller still has the lock when it calls, and to wait for that would be to sleep after
    // all.
    while (!(seat.called && lock.try_lock()) && Clock::now() < end) std::this_thread::yield();
    if (!lock.owns_lock()) lock.lock();
    if (polling_ == &seat) polling_ = nullptr;
  }

  // Calls an idle taker, unless enough are on their way. That one summons the next in its turn.
  Seat* Summon() {
    const int64_t batches = size_ - std::max<int64_t>(std::ssize(queues_[kSmall]) - 1, 0);
    if (called_ >= batches) return nullptr;
    int quickest = 0;
    while (queues_[quickest].empty()) ++quickest;
    const auto willing = std::find_if(idle_.rbegin(), idle_.rend(), [&](const Seat* seat) {
      return kPaces[quickest] <= seat->slowest;
    });
    return willing != idle_.rend() ? &Call(std::prev(willing.base())) : nullptr;
  }

  void SummonAndUnlock(Lock& lock) {
    Seat* const seat = Summon();
    lock.unlock();
    if (seat != nullptr) seat->bell.notify_one();
  }

  Seat& Call(typename std::vector<Seat*>::iterator place) {
    Seat& seat = **place;
    idle_.erase(place);
    if (polling_ == &seat) polling_ = nullptr;
    ++called_;
    seat.called = true;
    return seat;
  }

  // Gives the turn to the next kind that has an entry, if any has.
  bool PassTurn(Pace slowest) {
    for (int i = 1; i <= kKinds; ++i) {
      const int kind = (last_ + i) % kKinds;
      if (queues_[kind].empty() || kPaces[kind] > slowest) continue;
      last_ = kind;
      return true;
    }
    return false;
  }

  const BatchLimits limits_;
  const std::chrono::microseconds poll_;
  std::mutex mutex_;
  std::deque<Seat> seats_;
  std::vector<Seat*> idle_;  // The last is first in line.
  const Seat* polling_ = nullptr;
  int64_t called_ = 0;  // Takers that are called, and have yet to look at the queues.
  std::array<std::deque<Entry>, kKinds> queues_;
  std::atomic<int64_t> size_ = 0;
  std::atomic<int64_t> small_size_ = 0;  // Every new call reads it, so it needs no lock.
  int last_ = kLong;                     // The kind that had the last turn.
  bool closed_ = false;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_SCHEDULING_BATCHER_H_
