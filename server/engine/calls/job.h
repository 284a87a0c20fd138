// What a call asks of the engine, as a state machine. A job says what it needs next, and a Driver
// brings that about. So a job has no thread, lock or queue, and knows nothing of the network.

#ifndef WARPFOLD_SERVER_ENGINE_CALLS_JOB_H_
#define WARPFOLD_SERVER_ENGINE_CALLS_JOB_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <variant>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/engine/reply.h"
#include "server/engine/request.h"
#include "server/engine/scheduling/task.h"

namespace warpfold::engine {

// The most bytes of values, or of an array, in a piece of a streamed reply.
inline constexpr int64_t kPieceBytes = 1 << 20;

// What a job keeps from other calls, in bytes.
struct Holdings {
  int64_t memory = 0;  // Of the requests' memory.
  int64_t store = 0;   // Of the store's quota, for data that has yet to come.
};

// The driver makes one call at a time, from any thread, so none may wait or take long. Its tasks
// run meanwhile. After an error the driver calls nothing more, and it destroys the job only when no
// task is running.
class Job {
 public:
  // Nothing, until one of its tasks has ended.
  struct Wait {};

  // Add() or End(). It is done with the chunk before, except in tasks that it has handed out.
  struct NextChunk {};

  // Besides those two:
  // - A task to run. The driver asks again at once, so several may run together.
  // - A piece of the reply to send. The driver asks again once that is being written. The last
  //   piece ends the job.
  // - Another job, to take its place.
  // It gives the last two only while none of its tasks is running.
  using Need = std::variant<Wait, NextChunk, Task, Reply, std::unique_ptr<Job>>;

  virtual ~Job() = default;

  virtual absl::StatusOr<Need> Next() = 0;

  virtual absl::Status Add(const ChunkMessage& /*chunk*/) { return absl::OkStatus(); }

  // No chunk follows. If that is known from the start, it comes before the first Next().
  virtual absl::Status End() { return absl::OkStatus(); }

  // The task with this id has ended. An error that it returns ends the call.
  virtual absl::Status Done(int id, absl::Status status) = 0;

  // If so, it is destroyed on a worker's thread, because to free that may wait for the device.
  virtual bool holds_device_memory() const { return false; }

  // Asked only while none of its tasks is running.
  virtual Holdings holdings() const { return {}; }

  // Set before the first Next(). A long action asks it between its passes.
  void set_cancelled(std::function<bool()> cancelled) { cancelled_ = std::move(cancelled); }
  const std::function<bool()>& cancelled() const { return cancelled_; }

 private:
  std::function<bool()> cancelled_;
};

// The job, or the error of its Admit().
template <typename T>
absl::StatusOr<std::unique_ptr<Job>> Admitted(std::unique_ptr<T> job) {
  if (absl::Status status = job->Admit(); !status.ok()) return status;
  return job;
}

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_CALLS_JOB_H_
