// Runs tasks on a fixed number of workers, one thread each.
//
// A worker owns its stream and its pinned buffer, and a task uses them only while it runs. So a
// caller that waits on the network holds neither.

#ifndef WARPFOLD_SERVER_ENGINE_SCHEDULING_SCHEDULER_H_
#define WARPFOLD_SERVER_ENGINE_SCHEDULING_SCHEDULER_H_

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "kernels/backend/backend.h"
#include "server/engine/scheduling/batcher.h"
#include "server/engine/scheduling/task.h"

namespace warpfold::engine {

// A task, and whoever waits for it.
class Submission {
 public:
  virtual ~Submission() = default;

  virtual const Task& task() const = 0;

  // Asked just before the task runs, and now and then while one of a slow pace does. True ends it
  // as CANCELLED.
  virtual bool Abandoned() const = 0;

  // Called once, on a worker's thread, when the device is done with the task. It may destroy the
  // submission, or submit it again. An action's refusal or cancellation arrives as it is. A fault
  // of the device is UNAVAILABLE, or RESOURCE_EXHAUSTED if this task alone ran it out of memory.
  virtual void Done(const absl::Status& status, const Execution& execution) = 0;
};

// Whether an action's error concerns only its request.
bool IsRefusal(const absl::Status& status);

// Whether a task ended with this status because the device failed under it.
bool IsDeviceFault(const absl::Status& status);

// Thread-safe.
class Scheduler {
 public:
  // The back end must outlive it. An idle worker polls for as long as `poll` before it sleeps.
  Scheduler(core::Backend& backend, const BatchLimits& limits, std::chrono::microseconds poll)
      : backend_(backend), batcher_(limits, poll) {}

  // Waits for all the tasks that were submitted.
  ~Scheduler() { batcher_.Close(); }

  // Call it once, first. With two workers or more, the first takes only quick tasks. Only the
  // second half of them take long ones.
  absl::Status Start(int workers);

  // Never blocks, and never calls Done() itself.
  void Submit(Submission& submission);

  // Has the abandoned tasks dropped now, with no wait for a worker of their pace.
  void DropAbandoned() {
    batcher_.Hasten([](const Queued& queued) { return queued.submission->Abandoned(); });
  }

  int workers() const { return static_cast<int>(threads_.size()); }

  // How many slow tasks one call may have at once: as many as can run, but one fewer for each other
  // large call. So the queue does not grow with both the calls and the workers.
  int width() const { return std::max(workers() - std::max(large_calls_.load(), 1), 1); }

  // How many tasks wait for a worker.
  int64_t queued() const { return batcher_.size(); }

  // A call is large while it has a task that is not small. Its driver says when that changes.
  bool IsSmall(const Task& task) const;
  void CountLargeCalls(int change) { large_calls_ += change; }

  // Small calls may wait in this number, and apart from them, so may large ones. Set it before any
  // task. The checks give UNAVAILABLE if there is no room for one more.
  void set_max_waiting(int64_t calls) { max_waiting_ = calls; }
  absl::Status CheckRoomForSmall() const;
  absl::Status CheckRoomForLarge() const;

  // How many workers are running tasks.
  int busy() const { return busy_; }

  // Asks whether the device is lost for good. The scheduler does so itself after each fault.
  void Probe();

  // As of the last probe.
  int64_t device_bytes_in_use() const { return device_bytes_in_use_; }

  // OK until a probe fails. From then on it is UNAVAILABLE, and every task ends with it.
  absl::Status health() const { return lost_ ? loss_ : absl::OkStatus(); }

  // Has `notify` called once, with health(), by the thread whose probe fails. Set it before any
  // task or probe.
  void OnLoss(std::function<void(const absl::Status&)> notify) { on_loss_ = std::move(notify); }

 private:
  using Clock = std::chrono::steady_clock;

  struct Queued {
    Submission* submission;
    Clock::time_point since;
  };

  void Serve(core::Worker& worker, Pace slowest);
  absl::Status Reduce(core::Worker& worker, std::span<const core::BatchItem> items,
                      int64_t requests);
  absl::Status Act(core::Worker& worker, const Action& action);
  absl::Status DeviceFault(const absl::Status& status, int64_t requests);

  core::Backend& backend_;
  Batcher<Queued> batcher_;
  int64_t max_waiting_ = INT32_MAX;
  std::atomic<int> large_calls_ = 0;
  std::atomic<int> busy_ = 0;
  std::atomic<int64_t> device_bytes_in_use_ = 0;
  std::function<void(const absl::Status&)> on_loss_;
  std::once_flag losing_;
  absl::Status loss_;  // Written once, before `lost_`.
  std::atomic<bool> lost_ = false;
  std::vector<std::jthread> threads_;  // Last, so that they end first.
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_SCHEDULING_SCHEDULER_H_
