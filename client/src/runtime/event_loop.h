// Runs coroutines: on the caller's thread, or in the background.

#ifndef WARPFOLD_CLIENT_SRC_RUNTIME_EVENT_LOOP_H_
#define WARPFOLD_CLIENT_SRC_RUNTIME_EVENT_LOOP_H_

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "client/src/runtime/coroutine.h"
#include "grpcpp/completion_queue.h"

namespace warpfold::internal {

// A completion queue whose tags are Events.
class EventQueue {
 public:
  EventQueue() = default;
  // No operation may be pending.
  ~EventQueue();

  grpc::CompletionQueue& get() { return queue_; }

  // Waits for one operation and resumes its coroutine. Returns false once shut down.
  bool Step();

  // Makes Step() return false. It may be called more than once, from one thread.
  void Shutdown();

  // Runs `coroutine`, which waits only for this queue, to its end on this thread.
  template <typename T>
  T Run(Coroutine<T> coroutine) {
    coroutine.Start();
    while (!coroutine.done()) Step();
    return coroutine.Take();
  }

 private:
  grpc::CompletionQueue queue_;
  bool shut_down_ = false;
};

// Runs the asynchronous calls of one Client. Thread-safe. It starts no thread until it is used.
class AsyncRunner {
 public:
  // Makes a coroutine that waits only for the given queue. The coroutine starts on the thread that
  // drains the queue, and the job lives until it ends. Its result is ignored.
  using Job = std::function<Coroutine<bool>(grpc::CompletionQueue&)>;

  AsyncRunner() = default;
  ~AsyncRunner();

  // Waits for every job, and for those that they start.
  void WaitUntilIdle();

  // Runs a job that never blocks, on the thread that such jobs share.
  void Post(Job job);
  // Runs a job that may block, on a thread of its own.
  void PostBlocking(Job job);

 private:
  struct Detached;
  Detached RunShared(Job job, bool on_its_thread);
  void DrainShared();

  std::mutex mutex_;
  std::condition_variable idle_;
  int64_t jobs_ = 0;
  EventQueue shared_queue_;
  std::thread shared_thread_;
  // Only that thread uses these two. A job that a callback posts starts as soon as the callback has
  // returned, with no trip through the queue.
  bool stepping_ = false;
  std::vector<Job> follow_ups_;
  // Each blocking job's thread moves from `running_` to `ended_`, where the next one joins it.
  std::list<std::thread> running_;
  std::list<std::thread> ended_;
};

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_RUNTIME_EVENT_LOOP_H_
