#include "server/engine/stream_job.h"

#include <utility>

namespace warpfold::engine {

void StreamJob::Start(absl::StatusOr<Request> request) {
  if (!request.ok()) return Fail(request.status());
  absl::StatusOr<std::unique_ptr<Reduction>> reduction = Reduction::Create(*std::move(request));
  if (!reduction.ok()) return Fail(reduction.status());

  Lock lock(mutex_);
  reduction_ = *std::move(reduction);
  for (int i = 0; i < kWindow; ++i) {
    free_.push_back(&slots_.emplace_back(*this, i, reduction_->plan()));
  }
  Advance(std::move(lock));
}

void StreamJob::Push(const Chunk& chunk) {
  Lock lock(mutex_);
  if (stopped_) return;
  Submit(reduction_->Next(chunk));
  Advance(std::move(lock));
}

void StreamJob::End() {
  Lock lock(mutex_);
  if (stopped_) return;
  stopped_ = true;
  Submit(reduction_->Rest());  // Even if it is empty, so that a lane's thread finalizes.
  Advance(std::move(lock));
}

void StreamJob::Fail(const absl::Status& status) {
  Lock lock(mutex_);
  if (stopped_) return;
  Stop(status);
  Advance(std::move(lock));
}

void StreamJob::Release(Slot& slot, const absl::Status& status, const Execution& execution) {
  Lock lock(mutex_);
  --running_;
  free_.push_back(&slot);
  execution_.Add(execution);
  if (!status.ok()) {
    Stop(status);
  } else if (!slot.state.CheckNan().ok()) {
    // An earlier chunk, still running, may hold an earlier NaN. Finalize() names the first.
    stopped_ = true;
  }
  Advance(std::move(lock));
}

void StreamJob::Submit(const absl::StatusOr<core::Task>& task) {
  if (!task.ok()) return Stop(task.status());
  Slot& slot = *std::exchange(reading_, nullptr);
  slot.task = *task;
  slot.task.state = &slot.state;
  ++running_;
  engine_.Submit(slot);
}

void StreamJob::Stop(const absl::Status& status) {
  stopped_ = true;
  status_.Update(status);
}

void StreamJob::Advance(Lock lock) {
  if (!stopped_) {
    if (reading_ != nullptr || free_.empty()) return;
    reading_ = free_.back();
    free_.pop_back();
    // Under the lock, or another thread could complete the call and destroy the caller first.
    caller_.Read(reading_->index);
    return;
  }
  if (running_ > 0) return;
  // Only one thread gets here: answers are ignored from now on, and no lane has a slot to release.
  lock.unlock();
  const Execution execution = execution_;
  caller_.Complete(Finalize(), execution);
}

Outcome StreamJob::Finalize() {
  if (!status_.ok()) return status_;
  core::State total(reduction_->plan());
  for (const Slot& slot : slots_) total.Merge(slot.state.words());
  return total.Finalize();
}

}  // namespace warpfold::engine
