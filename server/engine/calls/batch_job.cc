#include "server/engine/calls/batch_job.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <variant>

#include "kernels/types/status_macros.h"
#include "server/engine/calls/delivery.h"
#include "server/engine/calls/grouped_job.h"

namespace warpfold::engine {
namespace {

// Bounds on what a reply spends besides values and names: on each answer, on each result or array,
// and on each of their axes.
constexpr int64_t kAnswerBytes = 16;
constexpr int64_t kResultBytes = 24;
constexpr int64_t kScalarResultBytes = 12;
constexpr int64_t kArrayBytes = 64;
constexpr int64_t kAxisBytes = 10;

// Kept free for how the call was served, and for the refusal of each request that has yet to run.
constexpr int64_t kNoteBytes = 256;

// Bounds on the host's memory for each request of a batch; for one that is parsed and planned; and
// for each result, in the reply and in its message.
constexpr int64_t kRequestMemory = 768;
constexpr int64_t kPlanMemory = 3 << 10;
constexpr int64_t kResultMemory = 320;

// The most that a wave has.
constexpr int64_t kWaveStateBytes = 4 << 20;
constexpr int64_t kWaveResults = 8192;

// To plan more requests than this, or to finalize more results, is not quick.
constexpr int64_t kQuickCount = 512;

int64_t StateBytes(const core::Plan& plan) {
  return plan.layout.words * int64_t{sizeof(core::Word)};
}

int64_t SizeOf(const Reply& reply) {
  int64_t bytes = kAnswerBytes + std::ssize(reply.bytes);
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

absl::Status BatchJob::AppendLater(int64_t requests, int64_t distinct,
                                   std::function<absl::Status()> append) {
  const auto action = [this, append = std::move(append)](core::Worker& /*worker*/) {
    WARPFOLD_RETURN_IF_ERROR(append());
    return LeaseForWholes();
  };
  appending_ = {.action = action, .pace = requests <= kQuickCount ? Pace::kQuick : Pace::kSlow};
  return LeaseMore(requests * kRequestMemory + distinct * kPlanMemory);
}

// It stops at half of the limit, so that a batch runs under any limit, and its requests have room.
absl::Status BatchJob::LeaseMore(int64_t bytes) {
  return lease_.Resize(std::min(lease_.bytes() + bytes, engine_.budget().limit() / 2));
}

absl::Status BatchJob::LeaseForWholes() {
  int64_t states = 0;
  int64_t results = 0;
  for (const Whole& whole : wholes_) {
    states += StateBytes(whole.request->plan());
    results += std::ssize(whole.request->plan().ops);
  }
  // Slices have states of their own.
  return LeaseMore(2 * std::min(states, kWaveStateBytes) +
                   std::min(results, reply_bytes_ / kScalarResultBytes) * kResultMemory);
}

void BatchJob::Reserve(size_t requests) {
  replies_.reserve(requests);
  wholes_.reserve(requests);
  items_.reserve(requests);
}

void BatchJob::Append(absl::StatusOr<Request> request) {
  const size_t index = replies_.size();
  replies_.emplace_back(Reply());
  ++unsettled_;
  if (!request.ok()) return Settle(index, request.status());
  if (ReadsFiles(*request)) return unopened_.push_back({index, *std::move(request)});
  Accept(index, *std::move(request));
}

bool BatchJob::Repeat(Payload a) {
  if (wholes_.empty() || wholes_.back().index + 1 != replies_.size()) return false;
  const Request& request = wholes_.back().request->request();
  if (request.a.source != Source::kInline || std::ssize(request.a.data) != a.size() ||
      request.rows) {
    return false;
  }
  wholes_.push_back({replies_.size(), wholes_.back().request});
  core::BatchItem item = items_.back();
  item.a = a.data();
  items_.push_back(item);
  replies_.emplace_back(Reply());
  ++unsettled_;
  return true;
}

void BatchJob::Accept(size_t index, Request request) {
  auto made = CheckedRequest::Create(engine_, std::move(request));
  if (!made.ok()) return Settle(index, made.status());
  CheckedRequest& checked = **made;
  if (checked.inputs().streamed()) {
    return Settle(index, absl::InvalidArgumentError("a streamed input needs a streaming call"));
  }
  if (!checked.FitsState())
    return inners_.push_back({index, NewDeferredGroupedJob(engine_, *std::move(made), Room())});
  const absl::StatusOr<PlacedChunk> all = checked.cursor().Rest();
  if (!all.ok()) return Settle(index, all.status());
  wholes_.push_back({index, *std::move(made)});
  items_.push_back(all->ItemFor(nullptr));
}

absl::Status BatchJob::OpenWave() {
  for (int i = 0; i < kWave && !unopened_.empty(); ++i, unopened_.pop_front()) {
    Accept(unopened_.front().index, std::move(unopened_.front().request));
  }
  return absl::OkStatus();
}

absl::StatusOr<Job::Need> BatchJob::Next() {
  // The phase comes first, since a task that opens requests counts them meanwhile.
  while (phase_ != Phase::kIdle || unsettled_ > 0 || appending_) {
    if (std::optional<Task> task = phase_ == Phase::kIdle ? BeginPhase() : ContinuePhase()) {
      ++running_;
      return *std::move(task);
    }
    if (running_ > 0) return Wait{};
    EndPhase();
  }
  return Reply{.batch = std::move(replies_)};
}

std::optional<Task> BatchJob::BeginPhase() {
  if (appending_) {
    phase_ = Phase::kOpening;
    return std::exchange(appending_, std::nullopt);
  }
  if (!wholes_.empty()) return BeginWave();
  if (!inners_.empty()) {
    phase_ = Phase::kInner;
    Inner& inner = inners_.front();
    inner.job->set_cancelled(cancelled());
    inner.status = inner.job->End();
    return ContinueInner(inner);
  }
  phase_ = Phase::kOpening;
  return Task{.action = [this](core::Worker& /*worker*/) { return OpenWave(); }};
}

std::optional<Task> BatchJob::BeginWave() {
  phase_ = Phase::kWholes;
  int64_t bytes = 0;
  int64_t results = 0;
  for (size_t i = concluded_;
       i < wholes_.size() && bytes < kWaveStateBytes && results < kWaveResults; ++i) {
    const core::Plan& plan = wholes_[i].request->plan();
    states_.emplace_back(plan);
    bytes += StateBytes(plan);
    results += std::ssize(plan.ops);
  }
  // Only now have the states stopped moving.
  const auto wave = std::span(items_).subspan(concluded_, states_.size());
  for (size_t i = 0; i < wave.size(); ++i) wave[i].state = &states_[i];
  if (Task all = engine_.slices().Weigh(wave); all.pace == Pace::kQuick) {
    if (results > kQuickCount) all.pace = Pace::kSlow;  // Its worker also finalizes them.
    return all;
  }
  slicer_ = std::make_unique<ItemSlicer>(engine_);
  slicer_->Add(wave);
  return slicer_->Next();
}

std::optional<Task> BatchJob::ContinuePhase() {
  if (phase_ == Phase::kInner) return ContinueInner(inners_.front());
  return slicer_ != nullptr ? slicer_->Next() : std::nullopt;
}

// Passes the inner job's tasks on, and joins the pieces of its reply.
std::optional<Task> BatchJob::ContinueInner(Inner& inner) {
  while (inner.status.ok() && !inner.reply.last) {
    absl::StatusOr<Need> need = inner.job->Next();
    inner.status = need.status();
    if (!need.ok()) break;
    if (Task* const task = std::get_if<Task>(&*need)) return std::move(*task);
    Reply* const piece = std::get_if<Reply>(&*need);
    if (piece == nullptr) break;
    // Only a state comes in several pieces.
    piece->bytes = std::move(inner.reply.bytes) + piece->bytes;
    inner.reply = std::move(*piece);
    // Only now is it known how long a state is, and which results need a mask of nulls.
    if (inner.reply.arrays.empty()) inner.status = CheckRoom(SizeOf(inner.reply));
  }
  return std::nullopt;
}

absl::Status BatchJob::Done(int id, absl::Status status) {
  --running_;
  if (phase_ != Phase::kInner) {
    if (status.ok() && slicer_ != nullptr) slicer_->Done(id);
    return status;
  }
  Inner& inner = inners_.front();
  if (inner.status.ok()) status = inner.job->Done(id, std::move(status));
  // A refusal fails one request. A cancellation or a fault of the device fails them all.
  if (!IsRefusal(status) || IsDeviceFault(status)) return status;
  inner.status.Update(status);
  return engine_.scheduler().health();
}

void BatchJob::EndPhase() {
  if (phase_ == Phase::kWholes) {
    for (const core::State& state : states_) Conclude(wholes_[concluded_++], state);
    slicer_.reset();
    states_.clear();
    if (concluded_ == wholes_.size()) {
      concluded_ = 0;
      items_.clear();
      wholes_.clear();
    }
  } else if (phase_ == Phase::kInner) {
    Inner& inner = inners_.front();
    Settle(inner.index,
           inner.status.ok() ? absl::StatusOr<Reply>(std::move(inner.reply)) : inner.status);
    inners_.pop_front();
  }
  phase_ = Phase::kIdle;
}

void BatchJob::Conclude(const Whole& whole, const core::State& state) {
  absl::StatusOr<Reply> reply = whole.request->Conclude(state);
  if (const std::optional<StoreAs>& as = whole.request->request().store; as && reply.ok()) {
    return inners_.push_back({whole.index, NewStoreJob(engine_, reply->results, *as, Room())});
  }
  if (reply.ok()) {
    if (absl::Status room = CheckRoom(SizeOf(*reply)); !room.ok()) reply = std::move(room);
  }
  Settle(whole.index, std::move(reply));
}

void BatchJob::Settle(size_t index, absl::StatusOr<Reply> reply) {
  used_bytes_ += reply.ok() ? SizeOf(*reply) : kAnswerBytes + std::ssize(reply.status().message());
  replies_[index] = std::move(reply);
  --unsettled_;
}

ReplyRoom BatchJob::Room() const {
  return {.piece_bytes = reply_bytes_, .check = [this](int64_t bytes) { return CheckRoom(bytes); }};
}

absl::Status BatchJob::CheckRoom(int64_t bytes) const {
  const int64_t room = reply_bytes_ - used_bytes_ - unsettled_ * kNoteBytes;
  if (bytes <= room) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      fmt::format("the results need {} bytes, but the reply has room for {} of its limit of {}: "
                  "use ReduceStream",
                  bytes, room > 0 ? room : 0, reply_bytes_));
}

}  // namespace warpfold::engine
