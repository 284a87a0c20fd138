#include "server/engine/stream_job.h"

#include <utility>

#include "kernels/types/status_macros.h"
#include "server/engine/delivery.h"
#include "server/engine/grouped_run.h"

namespace warpfold::engine {

StreamJob::StreamJob(Engine& engine, Caller& caller) : engine_(engine), caller_(caller) {
  for (Slot& slot : slots_) {
    slot.job = this;
    free_.push_back(&slot);
  }
}

void StreamJob::Start(Request request) {
  Lock lock(mutex_);
  if (stopped_) return;
  if (ReadsFiles(request)) {
    // Nothing is read until the step has ended.
    return Enqueue(TakeFreeSlot(), [this, request = std::move(request)](core::Worker& /*worker*/) {
      return Open(request);
    });
  }
  Begin(Reduction::Create(engine_, std::move(request)));
  Advance(std::move(lock));
}

void StreamJob::Start(std::unique_ptr<Run> run) {
  Lock lock(mutex_);
  if (stopped_) return;
  Begin(std::move(run));
  Advance(std::move(lock));
}

absl::Status StreamJob::Open(Request request) {
  auto reduction = Reduction::Create(engine_, std::move(request));
  const Lock lock(mutex_);
  if (!stopped_) Begin(std::move(reduction));
  return absl::OkStatus();
}

void StreamJob::Begin(absl::StatusOr<std::unique_ptr<Reduction>> reduction) {
  if (!reduction.ok()) return Stop(reduction.status());
  if (!(*reduction)->FitsState()) return Begin(NewGroupedRun(engine_, *std::move(reduction)));
  reduction_ = *std::move(reduction);
}

void StreamJob::Begin(std::unique_ptr<Run> run) {
  if (const absl::Status status = run->Admit(); !status.ok()) return Stop(status);
  run_ = std::move(run);
  stopped_ = !run_->takes_chunks();
  // If Open() is running, its slot takes this up.
  if (steps_.empty() && run_->busy()) Enqueue(TakeFreeSlot(), Continuation());
}

Step StreamJob::Continuation() {
  return [this](core::Worker& worker) { return run_->Continue(worker); };
}

void StreamJob::Push(const Chunk& chunk) {
  Lock lock(mutex_);
  if (stopped_) return;
  if (reduction_ != nullptr) {
    Submit(reduction_->walk().Next(chunk));
  } else {
    Enqueue(*std::exchange(reading_, nullptr),
            [this, chunk](core::Worker& worker) { return run_->Add(worker, chunk); });
  }
  Advance(std::move(lock));
}

void StreamJob::End() {
  Lock lock(mutex_);
  if (stopped_) return;
  stopped_ = true;
  if (reduction_ != nullptr) {
    Submit(reduction_->walk().Rest());  // Even if it is empty, so that a worker's thread finalizes.
  } else {
    Enqueue(*std::exchange(reading_, nullptr),
            [this](core::Worker& worker) { return run_->End(worker); });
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
  execution_.Add(execution);
  if (!status.ok()) Stop(status);
  if (status_.ok() && run_ != nullptr && run_->busy()) {
    engine_.Submit(slot, Continuation());
    return Advance(std::move(lock));
  }

  Free(slot);
  if (!steps_.empty()) {
    steps_.pop_front();
    SubmitNextStep();
  } else if (!reduction_->inputs().CheckFiles().ok() ||
             (slot.state && !slot.state->CheckNan().ok())) {
    // An earlier chunk, still running, may hold an earlier NaN. Concluding names the first.
    stopped_ = true;
  }
  Advance(std::move(lock));
}

void StreamJob::Submit(const absl::StatusOr<Portion>& portion) {
  if (!portion.ok()) return Stop(portion.status());
  Slot& slot = *std::exchange(reading_, nullptr);
  slot.task =
      TaskFor(*portion, slot.state ? &*slot.state : &slot.state.emplace(reduction_->plan()));
  ++running_;
  engine_.Submit(slot);
}

void StreamJob::Enqueue(Slot& slot, Step step) {
  slot.task = {};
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
  for (; !steps_.empty(); steps_.pop_front()) Free(*steps_.front());
}

StreamJob::Slot& StreamJob::TakeFreeSlot() {
  Slot& slot = *free_.back();
  free_.pop_back();
  return slot;
}

void StreamJob::Free(Slot& slot) {
  --running_;
  free_.push_back(&slot);
  caller_.Vacate(static_cast<int>(&slot - slots_.data()));
}

void StreamJob::Stop(const absl::Status& status) {
  stopped_ = true;
  status_.Update(status);
}

void StreamJob::ReadAhead() {
  if (reading_ != nullptr || free_.empty()) return;
  if (running_ == width_) {
    if (!caller_.Widen()) return;
    ++width_;
  }
  reading_ = &TakeFreeSlot();
  // Under the lock, or another thread could complete the call and destroy the caller first.
  caller_.Read(static_cast<int>(reading_ - slots_.data()));
}

void StreamJob::ConcludeStates() {
  const std::unique_ptr<Reduction> reduction = std::move(reduction_);
  if (!status_.ok()) return;
  core::State total(reduction->plan());
  for (const Slot& slot : slots_) {
    if (slot.state) total.Merge(slot.state->words());
  }
  Outcome outcome = reduction->Conclude(total);
  if (!outcome.ok()) return Stop(outcome.status());
  if (const std::optional<StoreAs>& store = reduction->request().store) {
    run_ = DeliverResults(engine_, Values::Of(outcome->results), store);
  } else {
    last_piece_ = *std::move(outcome);
  }
}

void StreamJob::Advance(Lock lock) {
  if (!stopped_) return ReadAhead();
  if (running_ > 0) return;
  if (reduction_ != nullptr) ConcludeStates();
  if (status_.ok() && prepared_ && !writing_) {
    prepared_ = false;
    writing_ = true;
    caller_.Write();
  }
  if (run_ != nullptr) {
    if (!status_.ok()) {
      discarding_ = true;
      Enqueue(TakeFreeSlot(), [this](core::Worker& /*worker*/) { return Discard(); });
    } else if (!prepared_) {
      Enqueue(TakeFreeSlot(), [this](core::Worker& worker) { return ReadPiece(worker); });
    }
    return;
  }
  if (writing_) return;
  // Only one thread gets here: answers are ignored from now on, and no worker has a slot to
  // release.
  completed_ = true;
  lock.unlock();
  const Execution execution = execution_;
  caller_.Complete(status_.ok() ? Outcome(std::move(last_piece_)) : Outcome(status_), execution);
}

absl::Status StreamJob::ReadPiece(core::Worker& worker) {
  WARPFOLD_ASSIGN_OR_RETURN(Reply piece, run_->Read(worker, kPieceBytes));
  if (piece.last) {
    last_piece_ = std::move(piece);
    return Discard();
  }
  prepared_ = !piece.empty();
  return prepared_ ? caller_.Prepare(std::move(piece)) : absl::OkStatus();
}

// Freeing device memory may wait for the device, so it is a step like any other.
absl::Status StreamJob::Discard() {
  run_.reset();
  return absl::OkStatus();
}

}  // namespace warpfold::engine
