#include "server/engine/inline_job.h"

#include <utility>

namespace warpfold::engine {

void InlineJob::Add(absl::StatusOr<Request> request) {
  const absl::Status status = request.ok() ? Accept(*std::move(request)) : request.status();
  outcomes_.push_back(status.ok() ? Outcome(absl::in_place) : Outcome(status));
}

absl::Status InlineJob::Accept(Request request) {
  absl::StatusOr<std::unique_ptr<Reduction>> reduction = Reduction::Create(std::move(request));
  if (!reduction.ok()) return reduction.status();
  if ((*reduction)->streamed()) {
    return absl::InvalidArgumentError("a streamed input needs a streaming call");
  }
  const absl::StatusOr<core::Task> task = (*reduction)->Rest();
  if (!task.ok()) return task.status();
  tasks_.push_back(*task);
  core::State state((*reduction)->plan());
  accepted_.push_back({outcomes_.size(), *std::move(reduction), std::move(state)});
  return absl::OkStatus();
}

void InlineJob::Start(Engine& engine) {
  if (tasks_.empty()) return Done(absl::OkStatus(), {});
  // Only now have the states stopped moving.
  for (size_t i = 0; i < tasks_.size(); ++i) tasks_[i].state = &accepted_[i].state;
  engine.Submit(*this);
}

void InlineJob::Done(const absl::Status& status, const Execution& execution) {
  if (!status.ok()) return caller_.Complete(status, execution);
  for (const Accepted& accepted : accepted_) outcomes_[accepted.index] = accepted.state.Finalize();
  caller_.Complete(std::move(outcomes_), execution);
}

}  // namespace warpfold::engine
