#include "server/engine/calls/serial_job.h"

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
  if (!next_ && !chunk_ && !ended_) return NextChunk{};
  begun_ = true;
  acting_ = true;
  return Task{.action = [this](core::Worker& worker) { return Act(worker); }, .id = kOwnTask};
}

absl::Status SerialJob::Add(const ChunkMessage& chunk) {
  chunk_ = chunk;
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
  if (!next_ && chunk_) {
    const ChunkMessage chunk = *chunk_;
    chunk_.reset();
    WARPFOLD_RETURN_IF_ERROR(Take(worker, chunk));
  }
  if (!next_ && ended_ && !std::exchange(finished_, true)) {
    if (room_.check) WARPFOLD_RETURN_IF_ERROR(room_.check(ReplyBytes()));
    WARPFOLD_RETURN_IF_ERROR(Finish(worker));
  }
  if (next_ || !finished_) return absl::OkStatus();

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

absl::Status SerialJob::Resume(core::Worker& worker) {
  return next_ ? std::exchange(next_, nullptr)(worker) : absl::OkStatus();
}

absl::Status SerialJob::ForEachSlice(core::Worker& worker, int64_t total, int64_t length,
                                     SliceAction action, Action next) {
  if (total > length) {
    const int width = engine_.scheduler().slow_workers();
    return Then(std::move(next), EachSlice(total, length, width, std::move(action)));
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
