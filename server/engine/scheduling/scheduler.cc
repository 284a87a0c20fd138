#include "server/engine/scheduling/scheduler.h"

#include <fmt/core.h>

#include <memory>
#include <string>

#include "kernels/types/float_mode.h"
#include "kernels/types/status_macros.h"

namespace warpfold::engine {
namespace {

// The items of one task are of different requests. A chunk of a stream is a task by itself, and
// shares its plan with the other chunks.
class RequestCounter {
 public:
  void Add(std::span<const core::BatchItem> items) {
    if (items.size() == 1) return lone_.push_back(&items[0].state->plan());
    others_ += std::ssize(items);
  }

  // Starts afresh.
  int64_t Take() {
    std::ranges::sort(lone_);
    const int64_t count = std::ranges::unique(lone_).begin() - lone_.begin();
    lone_.clear();
    return count + std::exchange(others_, 0);
  }

 private:
  std::vector<const core::Plan*> lone_;
  int64_t others_ = 0;
};

Load LoadOf(const Task& task) { return {.bytes = task.bytes, .items = std::ssize(task.items)}; }

absl::Status QueueIsFull(int64_t limit, const char* kind) {
  return absl::UnavailableError(fmt::format(
      "the server is at its limit of {} queued{} requests (--max-queued-requests)", limit, kind));
}

constexpr const char* kDeviceFault = "warpfold/device-fault";

absl::Status AsDeviceFault(absl::Status status) {
  status.SetPayload(kDeviceFault, {});
  return status;
}

}  // namespace

bool IsDeviceFault(const absl::Status& status) {
  return status.GetPayload(kDeviceFault).has_value();
}

bool IsRefusal(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsOutOfRange(status) ||
         absl::IsResourceExhausted(status) || absl::IsUnavailable(status) ||
         absl::IsNotFound(status) || absl::IsPermissionDenied(status) ||
         absl::IsFailedPrecondition(status) || absl::IsAborted(status);
}

absl::Status Scheduler::Start(int workers) {
  for (int i = 0; i < workers; ++i) {
    WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<core::Worker> made, backend_.NewWorker());
    const Pace slowest = i >= (workers + 1) / 2 || workers == 1 ? Pace::kLong
                         : i > 0                                ? Pace::kSlow
                                                                : Pace::kQuick;
    threads_.emplace_back([this, worker = std::move(made), slowest] { Serve(*worker, slowest); });
  }
  return absl::OkStatus();
}

void Scheduler::Submit(Submission& submission) {
  const Task& task = submission.task();
  const Queued queued = {.submission = &submission, .since = Clock::now()};
  if (task.pace != Pace::kQuick || task.action) return batcher_.PushAlone(queued, task.pace);
  batcher_.Push(queued, LoadOf(task));
}

bool Scheduler::IsSmall(const Task& task) const {
  return task.pace == Pace::kQuick && batcher_.IsSmall(LoadOf(task));
}

absl::Status Scheduler::CheckRoomForSmall() const {
  return batcher_.small_size() < max_waiting_ ? absl::OkStatus() : QueueIsFull(max_waiting_, "");
}

absl::Status Scheduler::CheckRoomForLarge() const {
  const int64_t waiting = large_calls_ - std::max(workers() - 1, 1);
  return waiting < max_waiting_ ? absl::OkStatus() : QueueIsFull(max_waiting_, " large");
}

void Scheduler::Serve(core::Worker& worker, Pace slowest) {
  const core::StandardFloatMode mode;
  std::vector<Queued> batch;
  std::vector<Queued> wanted;
  std::vector<core::BatchItem> items;
  RequestCounter counter;
  const std::function<bool()> abandoned = [&] { return wanted.front().submission->Abandoned(); };
  while (batcher_.Take(batch, slowest)) {
    wanted.clear();
    items.clear();
    for (const Queued& queued : batch) {
      if (queued.submission->Abandoned()) {
        queued.submission->Done(absl::CancelledError("the call was cancelled"), {});
        continue;
      }
      const std::span<const core::BatchItem> more = queued.submission->task().items;
      items.insert(items.end(), more.begin(), more.end());
      counter.Add(more);
      wanted.push_back(queued);
    }

    if (wanted.empty()) continue;
    // A task that has an action or a slow pace is alone.
    const Task& first = wanted.front().submission->task();
    const Action& action = first.action;
    worker.Watch(first.pace == Pace::kQuick ? nullptr : &abandoned);
    worker.SetUrgent(first.pace == Pace::kQuick);
    const int64_t requests = std::max<int64_t>(counter.Take(), action ? 1 : 0);
    const Clock::time_point start = Clock::now();
    ++busy_;
    const absl::Status status = action ? Act(worker, action) : Reduce(worker, items, requests);
    --busy_;
    const Clock::duration computing = Clock::now() - start;
    for (const Queued& queued : wanted) {
      queued.submission->Done(
          status, {.batch_size = requests, .queued = start - queued.since, .computing = computing});
    }
  }
}

absl::Status Scheduler::Reduce(core::Worker& worker, std::span<const core::BatchItem> items,
                               int64_t requests) {
  if (lost_ || items.empty()) return health();
  absl::Status status = worker.ReduceBatch(items).status();
  if (absl::IsCancelled(status)) return status;
  return status.ok() ? health() : DeviceFault(status, requests);
}

absl::Status Scheduler::Act(core::Worker& worker, const Action& action) {
  if (lost_) return loss_;
  const absl::Status status = action(worker);
  if (lost_) return loss_;
  return status.ok() || IsRefusal(status) || absl::IsCancelled(status) ? status
                                                                       : DeviceFault(status, 1);
}

absl::Status Scheduler::DeviceFault(const absl::Status& status, int64_t requests) {
  Probe();
  if (lost_) return loss_;
  // The callers did nothing wrong, so another try, or another server, may succeed. That holds too
  // for requests that ran out of memory together.
  const bool too_large = absl::IsResourceExhausted(status) && requests == 1;
  return AsDeviceFault({too_large ? status.code() : absl::StatusCode::kUnavailable,
                        fmt::format("the {} back end failed: {}", backend_.info().name,
                                    std::string(status.message()))});
}

void Scheduler::Probe() {
  if (lost_) return;
  const absl::StatusOr<int64_t> in_use = backend_.Probe();
  if (in_use.ok()) {
    device_bytes_in_use_ = *in_use;
    return;
  }
  std::call_once(losing_, [&] {
    loss_ = absl::UnavailableError(fmt::format("the {} back end has lost its device: {}",
                                               backend_.info().name,
                                               std::string(in_use.status().message())));
    lost_ = true;
    if (on_loss_) on_loss_(loss_);
  });
}

}  // namespace warpfold::engine
