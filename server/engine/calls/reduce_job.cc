#include "server/engine/calls/reduce_job.h"

#include <optional>
#include <utility>

#include "kernels/types/status_macros.h"
#include "server/engine/calls/delivery.h"
#include "server/engine/calls/grouped_job.h"
#include "server/engine/calls/item_slicer.h"
#include "server/engine/inputs/checked_request.h"

namespace warpfold::engine {
namespace {

// A request that one state serves. Each chunk becomes tasks as soon as it arrives, so several run
// at once, and small ones share a launch with other calls.
class WholeJob final : public Job {
 public:
  WholeJob(Engine& engine, std::shared_ptr<CheckedRequest> request)
      : engine_(engine), request_(std::move(request)), state_(request_->plan()), slicer_(engine) {}

  absl::StatusOr<Need> Next() override {
    if (std::optional<Task> task = slicer_.Next()) return *std::move(task);
    if (slicer_.pending()) return Wait{};
    // A refused NaN or a failed file ends it early. An earlier chunk that is still running may hold
    // an earlier NaN, so even then it waits for all its tasks.
    if (!ended_ && !state_.RefusedNan() && request_->inputs().CheckFiles().ok()) return NextChunk{};
    if (slicer_.running()) return Wait{};

    WARPFOLD_ASSIGN_OR_RETURN(Reply reply, request_->Conclude(state_));
    if (const std::optional<StoreAs>& as = request_->request().store) {
      return NewStoreJob(engine_, reply.results, *as);
    }
    return reply;
  }

  absl::Status Add(const ChunkMessage& chunk) override {
    return HandOut(request_->cursor().Next(chunk));
  }

  // Even an empty rest makes a task, so that a worker's thread computes the results.
  absl::Status End() override {
    ended_ = true;
    return HandOut(request_->cursor().Rest());
  }

  absl::Status Done(int id, absl::Status status) override {
    if (status.ok()) slicer_.Done(id);
    return status;
  }

 private:
  absl::Status HandOut(const absl::StatusOr<PlacedChunk>& chunk) {
    if (!chunk.ok()) return chunk.status();
    item_ = chunk->ItemFor(&state_);
    slicer_.Add({&item_, 1});
    return absl::OkStatus();
  }

  Engine& engine_;
  const std::shared_ptr<CheckedRequest> request_;
  core::State state_;
  core::BatchItem item_;  // The latest chunk.
  ItemSlicer slicer_;
  bool ended_ = false;
};

absl::StatusOr<std::unique_ptr<Job>> JobFor(Engine& engine, Request request) {
  WARPFOLD_ASSIGN_OR_RETURN(std::shared_ptr<CheckedRequest> checked,
                            CheckedRequest::Create(engine, std::move(request)));
  if (!checked->FitsState()) return NewGroupedJob(engine, std::move(checked));
  return std::make_unique<WholeJob>(engine, std::move(checked));
}

// Opens a request's files on a worker, and gives way to the job that serves it.
class OpeningJob final : public Job {
 public:
  OpeningJob(Engine& engine, Request request) : engine_(engine), request_(std::move(request)) {}

  absl::StatusOr<Need> Next() override {
    if (opened_) return std::move(successor_);
    if (std::exchange(begun_, true)) return Wait{};
    return Task{.action = [this](core::Worker& /*worker*/) { return Open(); }};
  }

  absl::Status Done(int /*id*/, absl::Status status) override {
    opened_ = true;
    return status;
  }

 private:
  absl::Status Open() {
    WARPFOLD_ASSIGN_OR_RETURN(successor_, JobFor(engine_, std::move(request_)));
    return absl::OkStatus();
  }

  Engine& engine_;
  Request request_;
  bool begun_ = false;
  bool opened_ = false;
  std::unique_ptr<Job> successor_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Job>> NewReduceJob(Engine& engine, Request request) {
  if (ReadsFiles(request)) return std::make_unique<OpeningJob>(engine, std::move(request));
  return JobFor(engine, std::move(request));
}

}  // namespace warpfold::engine
