#include "server/engine/calls/driver.h"

#include <algorithm>
#include <utility>
#include <variant>

namespace warpfold::engine {

void Driver::Start(absl::StatusOr<std::unique_ptr<Job>> job) {
  if (!job.ok()) return Fail(job.status());
  Lock lock(mutex_);
  if (over()) return;
  ended_ = !caller_.SendsChunks();
  Adopt(*std::move(job));
  Advance(std::move(lock));
}

void Driver::Push(const ChunkMessage& chunk) {
  Lock lock(mutex_);
  if (over()) return;
  slots_[reading_].chunk = chunk;
  arrived_.push_back(std::exchange(reading_, kNoSlot));
  Advance(std::move(lock));
}

void Driver::End() {
  Lock lock(mutex_);
  if (over()) return;
  ended_ = true;
  Advance(std::move(lock));
}

void Driver::Written(const absl::Status& status) {
  Lock lock(mutex_);
  writing_ = false;
  Note(status);
  Advance(std::move(lock));
}

void Driver::Fail(const absl::Status& status) {
  Lock lock(mutex_);
  if (completed_) return;
  Note(status);
  Advance(std::move(lock));
}

void Driver::Return(Carrier& carrier, const absl::Status& status, const Execution& execution) {
  Lock lock(mutex_);
  execution_.Add(execution);
  if (!over()) Note(job_->Done(carrier.load.id, status));
  Release(carrier.slot);
  carrier.load = {};
  carrier.busy = false;
  --running_;
  if (carrier.large && --large_ == 0) scheduler_.CountLargeCalls(-1);
  Advance(std::move(lock), /*on_worker=*/true);
}

template <typename Function>
void Driver::Aside(Lock& lock, Function function) {
  aside_ = true;
  lock.unlock();
  function();
  lock.lock();
  aside_ = false;
}

void Driver::Advance(Lock lock, bool on_worker) {
  if (aside_) return;
  Loaded loaded;
  do {
    WritePrepared();
  } while (!over() && !prepared_ && Serve(lock, loaded));

  if (!over()) {
    if (running_ == 0) caller_.Holds(job_->holdings());
    ReadAhead();
  } else if (job_ != nullptr && running_ == 0) {
    if (on_worker || !job_->holds_device_memory()) {
      Aside(lock, [this] { job_.reset(); });
    } else {
      loaded.push_back(Load({}));  // It comes back here on a worker's thread.
    }
  }

  if (job_ == nullptr && !writing_) {
    // Only one thread gets here: answers are ignored from now on, and no task is left to end.
    completed_ = true;
    absl::StatusOr<Reply> reply =
        status_.ok() && last_piece_ ? absl::StatusOr<Reply>(*std::move(last_piece_)) : status_;
    const Execution execution = execution_;
    lock.unlock();
    return caller_.Complete(std::move(reply), execution);
  }

  // Without the lock, which a worker may want before Submit() returns. The last submission may end
  // the call, so nothing of the driver is used after it.
  Scheduler& scheduler = scheduler_;
  lock.unlock();
  for (Carrier* carrier : loaded) scheduler.Submit(*carrier);
}

// Serves the job's next need, and returns false if that has to wait.
bool Driver::Serve(Lock& lock, Loaded& loaded) {
  absl::StatusOr<Job::Need> need = job_->Next();
  if (!need.ok()) {
    Note(need.status());
  } else if (Task* const task = std::get_if<Task>(&*need)) {
    // Only its first task tells that a call is large. It was let in as a small one.
    if (!std::exchange(admitted_, true) && !scheduler_.IsSmall(*task))
      Note(scheduler_.CheckRoomForLarge());
    if (status_.ok()) loaded.push_back(Load(std::move(*task)));
  } else if (Reply* const piece = std::get_if<Reply>(&*need); piece != nullptr && piece->last) {
    last_piece_ = std::move(*piece);
  } else if (piece != nullptr) {
    absl::Status status;
    Aside(lock, [&] { status = caller_.Prepare(std::move(*piece)); });
    Note(status);
    prepared_ = true;
  } else if (auto* const successor = std::get_if<std::unique_ptr<Job>>(&*need)) {
    Adopt(std::move(*successor));
  } else {
    return std::holds_alternative<Job::NextChunk>(*need) && Feed();
  }
  return true;
}

void Driver::Adopt(std::unique_ptr<Job> job) {
  job_ = std::move(job);
  job_->set_cancelled([this] { return Abandoned(); });
  if (ended_ && arrived_.empty()) Note(job_->End());
}

// Gives the job its next chunk or the end, and returns false if neither has arrived.
bool Driver::Feed() {
  Release(std::exchange(current_, kNoSlot));
  if (arrived_.empty()) {
    if (ended_) Note(job_->End());
    return ended_;
  }
  current_ = arrived_.front();
  arrived_.erase(arrived_.begin());
  Note(job_->Add(slots_[current_].chunk));
  return true;
}

Driver::Carrier* Driver::Load(Task task) {
  Carrier* carrier = &first_carrier_;
  if (carrier->busy) {
    const auto idle = std::ranges::find(more_carriers_, false, &Carrier::busy);
    carrier = idle != more_carriers_.end() ? &*idle : &more_carriers_.emplace_front(*this);
  }
  carrier->large = !scheduler_.IsSmall(task);
  if (carrier->large && large_++ == 0) scheduler_.CountLargeCalls(1);
  carrier->load = std::move(task);
  carrier->slot = current_;
  carrier->busy = true;
  if (current_ != kNoSlot) ++slots_[current_].users;
  ++running_;
  return carrier;
}

void Driver::ReadAhead() {
  if (ended_ || reading_ != kNoSlot) return;
  int slot = 0;
  while (slot < width_ && slots_[slot].users > 0) ++slot;
  if (slot == width_) {
    if (width_ == kWindow || !caller_.Widen()) return;
    ++width_;
  }
  reading_ = slot;
  slots_[slot].users = 1;
  // Under the lock, or another thread could complete the call and destroy the caller first.
  caller_.Read(slot);
}

void Driver::Release(int slot) {
  if (slot != kNoSlot && --slots_[slot].users == 0) caller_.Vacate(slot);
}

void Driver::WritePrepared() {
  if (!status_.ok() || !prepared_ || writing_) return;
  prepared_ = false;
  writing_ = true;
  caller_.Write();
}

// The first error is the call's. Tasks that still wait in the queue are then dropped.
void Driver::Note(const absl::Status& status) {
  if (status.ok()) return;
  status_.Update(status);
  failed_ = true;
}

}  // namespace warpfold::engine
