#include "server/engine/calls/serial_job.h"

#include <algorithm>

#include "kernels/backend/transfer.h"
#include "kernels/types/status_macros.h"

namespace warpfold::engine {

absl::StatusOr<Job::Need> SerialJob::Next() {
  if (acting_) return Wait{};
  if (fanout_ != nullptr) {
    if (std::optional<Task> task = fanout_->Next()) {
      ++fanned_;
      return *std::move(task);
    }
    if (fanned_ > 0) return Wait{};
  }
  if (piece_) {
    Need piece = *std::move(piece_);
    piece_.reset();
    return piece;
  }
  if ((!next_ || awaits_data_) && !chunk_ && !ended_) {
    if (std::unique_ptr<Job> successor = Successor()) return successor;
    return NextChunk{};
  }
  awaits_data_ = false;
  begun_ = true;
  acting_ = true;
  pace_ = std::max(std::exchange(next_pace_, Pace::kQuick), Small() ? Pace::kQuick : Pace::kSlow);
  return Task{.action = [this](core::Worker& worker) { return Act(worker); },
              .pace = pace_,
              .id = kOwnTask};
}

absl::Status SerialJob::Add(const ChunkMessage& chunk) {
  chunk_ = chunk;
  for (const Payload& part : {chunk.a, chunk.b, chunk.keys, chunk.offsets, chunk.filter})
    received_ += part.size();
  return absl::OkStatus();
}

absl::Status SerialJob::End() {
  ended_ = true;
  return absl::OkStatus();
}

absl::Status SerialJob::Done(int id, absl::Status status) {
  if (id == kOwnTask) {
    acting_ = false;
  } else {
    --fanned_;
    if (status.ok()) fanout_->Done(id);
  }
  if (status.ok() || (IsRefusal(status) && !IsDeviceFault(status))) {
    WARPFOLD_RETURN_IF_ERROR(CheckFiles());
  }
  return status;
}

absl::Status SerialJob::Act(core::Worker& worker) {
  fanout_.reset();
  WARPFOLD_RETURN_IF_ERROR(Resume(worker));
  if (GoesOn() && chunk_) {
    const ChunkMessage chunk = *chunk_;
    chunk_.reset();
    WARPFOLD_RETURN_IF_ERROR(Take(worker, chunk));
  }
  if (GoesOn() && ended_ && !std::exchange(finished_, true)) {
    if (room_.check) WARPFOLD_RETURN_IF_ERROR(room_.check(ReplyBytes()));
    WARPFOLD_RETURN_IF_ERROR(Finish(worker));
  }
  if (!GoesOn() || !finished_) return absl::OkStatus();

  WARPFOLD_RETURN_IF_ERROR(CheckFiles());  // Before anything is stored.
  WARPFOLD_ASSIGN_OR_RETURN(Reply piece, Read(worker, room_.piece_bytes));
  if (piece.last || !piece.empty()) piece_ = std::move(piece);
  return absl::OkStatus();
}

absl::Status SerialJob::Then(Action next, std::unique_ptr<Fanout> fanout) {
  next_ = std::move(next);
  fanout_ = std::move(fanout);
  return absl::OkStatus();
}

absl::Status SerialJob::Then(Pace pace, Action next) {
  next_pace_ = pace;
  return Then(std::move(next));
}

void SerialJob::OnceDataComes(Action next) {
  next_ = std::move(next);
  awaits_data_ = true;
}

absl::Status SerialJob::AtPace(core::Worker& worker, Pace pace, Action step) {
  return pace <= pace_ ? step(worker) : Then(pace, std::move(step));
}

absl::Status SerialJob::Resume(core::Worker& worker) {
  return next_ ? std::exchange(next_, nullptr)(worker) : absl::OkStatus();
}

absl::Status SerialJob::ForEachSlice(core::Worker& worker, int64_t total, int64_t length,
                                     SliceAction action, Action next) {
  if (total > length) {
    return Then(std::move(next), EachSlice(engine_.scheduler(), total, length, std::move(action)));
  }
  WARPFOLD_RETURN_IF_ERROR(action(worker, 0, total));
  return next(worker);
}

absl::Status SerialJob::Copy(core::Worker& worker, std::byte* to, core::Data from, int64_t bytes,
                             Action next) {
  const auto copy = [this, to, from](core::Worker& on, int64_t first, int64_t count) {
    return core::CopyToDevice(engine_.device(), on, to + first, from + first, count);
  };
  return ForEachSlice(worker, bytes, engine_.slices().Bytes(from), copy, std::move(next));
}

}  // namespace warpfold::engine
