#include "server/engine/inline_job.h"

#include <fmt/core.h>

#include <utility>

#include "kernels/types/status_macros.h"
#include "server/engine/delivery.h"
#include "server/engine/grouped_run.h"

namespace warpfold::engine {
namespace {

// Bounds on what a reply spends besides values and names: on each outcome, on each result or array,
// and on each of their axes.
constexpr int64_t kOutcomeBytes = 16;
constexpr int64_t kResultBytes = 24;
constexpr int64_t kScalarResultBytes = 12;
constexpr int64_t kArrayBytes = 64;
constexpr int64_t kAxisBytes = 10;

// Kept free for how the call was served, and for the refusal of each request that has yet to run.
constexpr int64_t kNoteBytes = 256;

int64_t SizeOf(const Reply& reply) {
  int64_t bytes = kOutcomeBytes + std::ssize(reply.bytes);
  for (const Result& result : reply.results) {
    bytes += (result.shape.empty() ? kScalarResultBytes : kResultBytes) +
             kAxisBytes * std::ssize(result.shape) +
             std::ssize(result.values) * (ReplyWidth(result.dtype) + (result.HasNull() ? 1 : 0));
  }
  for (const ArrayInfo& array : reply.arrays) {
    bytes += kArrayBytes + kAxisBytes * std::ssize(array.shape) + std::ssize(array.name);
  }
  return bytes;
}

}  // namespace

void InlineJob::Reserve(size_t requests) {
  outcomes_.reserve(requests);
  tasked_.reserve(requests);
  tasks_.reserve(requests);
}

void InlineJob::Add(absl::StatusOr<Request> request) {
  const size_t index = outcomes_.size();
  outcomes_.emplace_back(Reply());
  ++unsettled_;
  if (!request.ok()) return Settle(index, request.status());
  if (ReadsFiles(*request)) return unopened_.push_back({index, *std::move(request)});
  Accept(index, *std::move(request));
}

bool InlineJob::Repeat(Payload a) {
  if (tasked_.empty() || tasked_.back().index + 1 != outcomes_.size()) return false;
  const Request& request = tasked_.back().reduction->request();
  if (request.a.source != Source::kInline || std::ssize(request.a.data) != a.size() ||
      request.rows) {
    return false;
  }
  Tasked again = tasked_.back();  // Its state is still empty.
  again.index = outcomes_.size();
  again.portion.chunk.a = a.data();
  tasked_.push_back(std::move(again));
  outcomes_.emplace_back(Reply());
  ++unsettled_;
  return true;
}

void InlineJob::Accept(size_t index, Request request) {
  auto made = Reduction::Create(engine_, std::move(request));
  if (!made.ok()) return Settle(index, made.status());
  Reduction& reduction = **made;
  if (reduction.inputs().streamed()) {
    return Settle(index, absl::InvalidArgumentError("a streamed input needs a streaming call"));
  }
  if (!reduction.FitsState()) {
    return stepped_.push_back({index, NewGroupedRun(engine_, *std::move(made))});
  }
  const absl::StatusOr<Portion> portion = reduction.walk().Rest();
  if (!portion.ok()) return Settle(index, portion.status());
  tasked_.push_back({index, *std::move(made), *portion, core::State(reduction.plan())});
}

void InlineJob::Settle(size_t index, Outcome outcome) {
  used_bytes_ +=
      outcome.ok() ? SizeOf(*outcome) : kOutcomeBytes + std::ssize(outcome.status().message());
  outcomes_[index] = std::move(outcome);
  --unsettled_;
}

void InlineJob::Advance() {
  if (!tasked_.empty()) {
    // Only now have the states stopped moving.
    for (Tasked& tasked : tasked_) tasks_.push_back(TaskFor(tasked.portion, &tasked.state));
    engine_.Submit(*this);
  } else if (!stepped_.empty()) {
    engine_.Submit(*this, [this](core::Worker& worker) { return StepFirst(worker); });
  } else if (!unopened_.empty()) {
    engine_.Submit(*this, [this](core::Worker& /*worker*/) { return OpenWave(); });
  } else {
    Complete(std::move(outcomes_));
  }
}

void InlineJob::Done(const absl::Status& status, const Execution& execution) {
  execution_.Add(execution);
  if (!status.ok()) return Complete(status);
  if (!tasks_.empty()) {
    for (const Tasked& tasked : tasked_) Conclude(tasked);
    tasks_.clear();
    tasked_.clear();
  }
  Advance();
}

void InlineJob::Conclude(const Tasked& tasked) {
  Outcome outcome = tasked.reduction->Conclude(tasked.state);
  const Request& request = tasked.reduction->request();
  if (outcome.ok() && request.store) {
    return stepped_.push_back(
        {tasked.index, DeliverResults(engine_, Values::Of(outcome->results), request.store)});
  }
  if (outcome.ok()) {
    if (absl::Status room = CheckRoom(SizeOf(*outcome)); !room.ok()) outcome = std::move(room);
  }
  Settle(tasked.index, std::move(outcome));
}

void InlineJob::Complete(absl::StatusOr<std::vector<Outcome>> outcomes) {
  tasked_.clear();
  stepped_.clear();
  const Execution execution = execution_;  // Completing may destroy the job.
  caller_.Complete(std::move(outcomes), execution);
}

absl::Status InlineJob::OpenWave() {
  for (int i = 0; i < kWave && !unopened_.empty(); ++i, unopened_.pop_front()) {
    Accept(unopened_.front().index, std::move(unopened_.front().request));
  }
  return absl::OkStatus();
}

absl::Status InlineJob::StepFirst(core::Worker& worker) {
  Stepped& stepped = stepped_.front();
  absl::Status status = Proceed(worker, stepped);
  if (status.ok() && !stepped.reply.last) return status;
  Settle(stepped.index, status.ok() ? Outcome(std::move(stepped.reply)) : Outcome(status));
  stepped_.pop_front();
  return IsRefusal(status) ? absl::OkStatus() : status;
}

// A small request goes all the way in one step.
absl::Status InlineJob::Proceed(core::Worker& worker, Stepped& stepped) {
  Run& run = *stepped.run;
  if (!std::exchange(stepped.admitted, true)) WARPFOLD_RETURN_IF_ERROR(run.Admit());
  if (run.busy()) WARPFOLD_RETURN_IF_ERROR(run.Continue(worker));
  if (!run.busy() && !std::exchange(stepped.ended, true)) {
    WARPFOLD_RETURN_IF_ERROR(CheckRoom(run.ReplyBytes()));
    WARPFOLD_RETURN_IF_ERROR(run.End(worker));
  }
  if (run.busy()) return absl::OkStatus();

  // Only a state comes in several pieces that are not empty.
  WARPFOLD_ASSIGN_OR_RETURN(Reply piece, run.Read(worker, reply_bytes_));
  piece.bytes = std::move(stepped.reply.bytes) + piece.bytes;
  stepped.reply = std::move(piece);
  // Only now is it known how long a state is, and which results need a mask of nulls.
  return stepped.reply.arrays.empty() ? CheckRoom(SizeOf(stepped.reply)) : absl::OkStatus();
}

absl::Status InlineJob::CheckRoom(int64_t bytes) const {
  const int64_t room = reply_bytes_ - used_bytes_ - unsettled_ * kNoteBytes;
  if (bytes <= room) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      fmt::format("the results need {} bytes, but the reply has room for {} of its limit of {}: "
                  "use ReduceStream",
                  bytes, room > 0 ? room : 0, reply_bytes_));
}

}  // namespace warpfold::engine
