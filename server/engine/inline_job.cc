#include "server/engine/inline_job.h"

#include <fmt/core.h>

#include <utility>

#include "kernels/core/status_macros.h"
#include "server/engine/grouped_run.h"

namespace warpfold::engine {
namespace {

// Bounds on what a reply spends besides values: on each outcome, and on each result and its axes.
constexpr int64_t kOutcomeBytes = 16;
constexpr int64_t kResultBytes = 24;
constexpr int64_t kAxisBytes = 10;

// Kept free for how the call was served, and for the refusal of each request that has yet to run.
constexpr int64_t kNoteBytes = 256;

int64_t SizeInReply(const Outcome& outcome) {
  if (!outcome.ok()) return kOutcomeBytes + std::ssize(outcome.status().message());
  int64_t bytes = kOutcomeBytes;
  for (const Result& result : *outcome) {
    bytes +=
        kResultBytes + kAxisBytes * std::ssize(result.shape) +
        std::ssize(result.values) * (core::Info(result.dtype).bytes + (result.HasNull() ? 1 : 0));
  }
  return bytes;
}

}  // namespace

void InlineJob::Add(absl::StatusOr<Request> request) {
  const absl::Status status = request.ok() ? Accept(*std::move(request)) : request.status();
  outcomes_.push_back(status.ok() ? Outcome(std::vector<Result>()) : Outcome(status));
}

absl::Status InlineJob::Accept(Request request) {
  absl::StatusOr<std::unique_ptr<Reduction>> reduction = Reduction::Create(std::move(request));
  if (!reduction.ok()) return reduction.status();
  if ((*reduction)->streamed()) {
    return absl::InvalidArgumentError("a streamed input needs a streaming call");
  }
  if ((*reduction)->grouping()) {
    grouped_.push_back({outcomes_.size(), *std::move(reduction)});
    return absl::OkStatus();
  }
  const absl::StatusOr<Part> part = (*reduction)->Rest();
  if (!part.ok()) return part.status();
  tasks_.push_back(part->task);
  core::State state((*reduction)->plan());
  accepted_.push_back({outcomes_.size(), *std::move(reduction), std::move(state)});
  return absl::OkStatus();
}

void InlineJob::Start(Engine& engine) {
  engine_ = &engine;
  if (tasks_.empty()) return Done(absl::OkStatus(), {});
  // Only now have the states stopped moving.
  for (size_t i = 0; i < tasks_.size(); ++i) tasks_[i].state = &accepted_[i].state;
  engine.Submit(*this);
}

void InlineJob::Done(const absl::Status& status, const Execution& execution) {
  execution_.Add(execution);
  const Execution total = execution_;  // Completing may destroy the job.
  if (!status.ok()) return caller_.Complete(status, total);
  for (const Accepted& accepted : accepted_) outcomes_[accepted.index] = Finalize(accepted.state);
  if (next_grouped_ == grouped_.size()) return caller_.Complete(std::move(outcomes_), total);

  tasks_.clear();
  accepted_.clear();
  engine_->Submit(*this, [this](core::Lane& lane) { return RunNextGrouped(lane); });
}

absl::Status InlineJob::RunNextGrouped(core::Lane& lane) {
  if (next_grouped_ == 0) {
    for (const Outcome& outcome : outcomes_) used_bytes_ += SizeInReply(outcome);
  }
  const Grouped& grouped = grouped_[next_grouped_++];
  Outcome& outcome = outcomes_[grouped.index];
  used_bytes_ -= SizeInReply(outcome);
  outcome = Run(lane, *grouped.reduction);
  used_bytes_ += SizeInReply(outcome);
  return IsRefusal(outcome.status()) ? absl::OkStatus() : outcome.status();
}

Outcome InlineJob::Run(core::Lane& lane, Reduction& reduction) {
  GroupedRun run(*engine_, reduction);
  WARPFOLD_RETURN_IF_ERROR(run.Admit());
  WARPFOLD_RETURN_IF_ERROR(CheckRoom(run.ValueBytes()));
  WARPFOLD_RETURN_IF_ERROR(run.Finish(lane));
  Outcome outcome = run.Read(lane, reply_bytes_);
  // Only now is it known which results need a mask of nulls.
  if (outcome.ok()) WARPFOLD_RETURN_IF_ERROR(CheckRoom(SizeInReply(outcome)));
  return outcome;
}

absl::Status InlineJob::CheckRoom(int64_t bytes) const {
  const int64_t notes = 1 + std::ssize(grouped_) - static_cast<int64_t>(next_grouped_);
  const int64_t room = reply_bytes_ - used_bytes_ - notes * kNoteBytes;
  if (bytes <= room) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      fmt::format("the results need {} bytes, but the reply has room for {} of its limit of {}: "
                  "use ReduceStream",
                  bytes, room > 0 ? room : 0, reply_bytes_));
}

}  // namespace warpfold::engine
