#include "client/src/runtime/event_loop.h"

#include <coroutine>
#include <exception>
#include <utility>

#include "grpc/support/time.h"
#include "grpcpp/alarm.h"

namespace warpfold::internal {
namespace {

// Awaiting it moves a coroutine to the thread that drains a queue.
class MoveTo : public std::suspend_always {
 public:
  explicit MoveTo(grpc::CompletionQueue& queue) : queue_(&queue) {}

  void await_suspend(std::coroutine_handle<> waiter) {  // NOLINT(readability-identifier-naming)
    event_.set_waiter(waiter);
    // The other thread may resume the coroutine before Set() has returned.
    const std::lock_guard lock(setting_);
    alarm_.Set(queue_, gpr_inf_past(GPR_CLOCK_MONOTONIC), &event_);
  }

  void await_resume() {  // NOLINT(readability-identifier-naming)
    const std::lock_guard lock(setting_);
  }

 private:
  grpc::CompletionQueue* queue_;
  std::mutex setting_;
  Event event_;
  grpc::Alarm alarm_;
};

}  // namespace

EventQueue::~EventQueue() {
  Shutdown();
  while (Step()) {
  }
}

void EventQueue::Shutdown() {
  if (!std::exchange(shut_down_, true)) queue_.Shutdown();
}

bool EventQueue::Step() {
  void* tag = nullptr;
  bool ok = false;
  if (!queue_.Next(&tag, &ok)) return false;
  static_cast<Event*>(tag)->Complete(ok);
  return true;
}

// A coroutine that starts at once and frees itself.
struct AsyncRunner::Detached {
  // NOLINTBEGIN(readability-identifier-naming)
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
  // NOLINTEND(readability-identifier-naming)
};

void AsyncRunner::WaitUntilIdle() {
  std::unique_lock lock(mutex_);
  idle_.wait(lock, [this] { return jobs_ == 0; });
}

AsyncRunner::~AsyncRunner() {
  WaitUntilIdle();
  for (std::thread& thread : ended_) thread.join();
  if (shared_thread_.joinable()) {
    shared_queue_.Shutdown();
    shared_thread_.join();
  }
}

void AsyncRunner::Post(Job job) {
  {
    const std::lock_guard lock(mutex_);
    ++jobs_;
    if (!shared_thread_.joinable()) {
      shared_thread_ = std::thread([this] { DrainShared(); });
    }
    if (std::this_thread::get_id() == shared_thread_.get_id() && stepping_) {
      return follow_ups_.push_back(std::move(job));
    }
  }
  RunShared(std::move(job), /*on_its_thread=*/false);
}

// What the follow-ups post as they start goes through the queue, so they cannot starve it.
void AsyncRunner::DrainShared() {
  for (stepping_ = true; shared_queue_.Step(); stepping_ = true) {
    stepping_ = false;
    for (Job& job : follow_ups_) RunShared(std::move(job), /*on_its_thread=*/true);
    follow_ups_.clear();
  }
}

AsyncRunner::Detached AsyncRunner::RunShared(Job job, bool on_its_thread) {
  if (!on_its_thread) co_await MoveTo(shared_queue_.get());
  co_await job(shared_queue_.get());
  const std::lock_guard lock(mutex_);
  if (--jobs_ == 0) idle_.notify_all();
}

void AsyncRunner::PostBlocking(Job job) {
  std::list<std::thread> ended;
  {
    const std::lock_guard lock(mutex_);
    ++jobs_;
    ended.swap(ended_);
    const auto self = running_.emplace(running_.end());
    *self = std::thread([this, self, job = std::move(job)]() mutable {
      {
        EventQueue queue;
        queue.Run(job(queue.get()));
      }
      job = nullptr;
      const std::lock_guard end_lock(mutex_);
      ended_.splice(ended_.end(), running_, self);
      if (--jobs_ == 0) idle_.notify_all();
    });
  }
  for (std::thread& thread : ended) thread.join();
}

}  // namespace warpfold::internal
