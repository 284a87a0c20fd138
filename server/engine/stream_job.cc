#include "server/engine/stream_job.h"

#include <utility>

#include "kernels/core/status_macros.h"

namespace warpfold::engine {

void StreamJob::Start(absl::StatusOr<Request> request) {
  if (!request.ok()) return Fail(request.status());
  absl::StatusOr<std::unique_ptr<Reduction>> reduction = Reduction::Create(*std::move(request));
  if (!reduction.ok()) return Fail(reduction.status());

  Lock lock(mutex_);
  if (stopped_) return;
  reduction_ = *std::move(reduction);
  for (int i = 0; i < kWindow; ++i) {
    free_.push_back(&slots_.emplace_back(*this, i, reduction_->plan()));
  }
  if (reduction_->grouping()) {
    grouped_ = std::make_unique<GroupedRun>(engine_, *reduction_);
    if (grouped_->AdmissionReadsData()) {
      Enqueue(TakeFreeSlot(), [this](core::Lane& /*lane*/) { return grouped_->Admit(); });
    } else if (const absl::Status status = grouped_->Admit(); !status.ok()) {
      grouped_.reset();  // It has not touched the device.
      Stop(status);
    }
  }
  Advance(std::move(lock));
}

void StreamJob::Push(const Chunk& chunk) {
  Lock lock(mutex_);
  if (stopped_) return;
  if (grouped_ != nullptr) {
    Enqueue(*std::exchange(reading_, nullptr),
            [this, chunk](core::Lane& lane) { return grouped_->Add(lane, chunk); });
  } else {
    Submit(reduction_->Next(chunk));
  }
  Advance(std::move(lock));
}

void StreamJob::End() {
  Lock lock(mutex_);
  if (stopped_) return;
  stopped_ = true;
  if (grouped_ != nullptr) {
    Enqueue(*std::exchange(reading_, nullptr),
            [this](core::Lane& lane) { return grouped_->Finish(lane); });
  } else {
    Submit(reduction_->Rest());  // Even if it is empty, so that a lane's thread finalizes.
  }
  Advance(std::move(lock));
}

void StreamJob::Fail(const absl::Status& status) {
  Lock lock(mutex_);
  if (stopped_) return;
  Stop(status);
  Advance(std::move(lock));
}

void StreamJob::Abort(const absl::Status& status) {
  Lock lock(mutex_);
  if (completed_) return;
  Stop(status);
  Advance(std::move(lock));
}

void StreamJob::Written(const absl::Status& status) {
  Lock lock(mutex_);
  writing_ = false;
  status_.Update(status);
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
  if (!steps_.empty()) {
    steps_.pop_front();
    SubmitNextStep();
  }
  Advance(std::move(lock));
}

void StreamJob::Submit(const absl::StatusOr<Part>& part) {
  if (!part.ok()) return Stop(part.status());
  Slot& slot = *std::exchange(reading_, nullptr);
  slot.task = part->task;
  slot.task.state = &slot.state;
  ++running_;
  engine_.Submit(slot);
}

void StreamJob::Enqueue(Slot& slot, Step step) {
  slot.step = std::move(step);
  ++running_;
  steps_.push_back(&slot);
  if (steps_.size() == 1) engine_.Submit(slot, std::move(slot.step));
}

void StreamJob::SubmitNextStep() {
  if (status_.ok() && !steps_.empty()) {
    return engine_.Submit(*steps_.front(), std::move(steps_.front()->step));
  }
  // No step may follow an error.
  for (; !steps_.empty(); steps_.pop_front()) {
    --running_;
    free_.push_back(steps_.front());
  }
}

StreamJob::Slot& StreamJob::TakeFreeSlot() {
  Slot& slot = *free_.back();
  free_.pop_back();
  return slot;
}

void StreamJob::Stop(const absl::Status& status) {
  stopped_ = true;
  status_.Update(status);
}

void StreamJob::Advance(Lock lock) {
  if (!stopped_) {
    if (reading_ != nullptr || free_.empty()) return;
    if (running_ == width_) {
      if (!caller_.Widen()) return;
      ++width_;
    }
    reading_ = &TakeFreeSlot();
    // Under the lock, or another thread could complete the call and destroy the caller first.
    caller_.Read(reading_->index);
    return;
  }
  if (running_ > 0) return;
  if (status_.ok() && prepared_ && !writing_) {
    prepared_ = false;
    writing_ = true;
    caller_.Write();
  }
  if (grouped_ != nullptr) {
    if (!status_.ok()) {
      discarding_ = true;
      Enqueue(TakeFreeSlot(), [this](core::Lane& /*lane*/) { return Discard(); });
    } else if (!prepared_) {
      Enqueue(TakeFreeSlot(), [this](core::Lane& lane) { return ReadPiece(lane); });
    }
    return;
  }
  if (writing_) return;
  // Only one thread gets here: answers are ignored from now on, and no lane has a slot to release.
  completed_ = true;
  lock.unlock();
  const Execution execution = execution_;
  caller_.Complete(LastPiece(), execution);
}

absl::Status StreamJob::ReadPiece(core::Lane& lane) {
  WARPFOLD_ASSIGN_OR_RETURN(std::vector<Result> piece, grouped_->Read(lane, kPieceBytes));
  if (grouped_->AllRead()) {
    last_piece_ = std::move(piece);
    return Discard();
  }
  prepared_ = true;
  return caller_.Prepare(piece);
}

// Freeing device memory may wait for the device, so it is a step like any other.
absl::Status StreamJob::Discard() {
  grouped_.reset();
  return absl::OkStatus();
}

Outcome StreamJob::LastPiece() {
  if (!status_.ok()) return status_;
  if (reduction_->grouping()) return std::move(last_piece_);
  core::State total(reduction_->plan());
  for (const Slot& slot : slots_) total.Merge(slot.state.words());
  return Finalize(total);
}

}  // namespace warpfold::engine
