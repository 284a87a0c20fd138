#include "server/rpc/calls.h"

#include <fmt/core.h>
#include <grpc/grpc.h>
#include <grpcpp/generic/async_generic_service.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "kernels/types/status_macros.h"
#include "server/log.h"

namespace warpfold::rpc {
namespace {

// A larger reply counts as in flight until it is written, since its caller may never read it.
constexpr int64_t kSmallReplyBytes = 64 << 10;

bool IsStreaming(Method method) {
  return method == Method::kReduceStream || method == Method::kMerge ||
         method == Method::kPutArray || method == Method::kGetArray ||
         method == Method::kPutTable || method == Method::kGetTable ||
         method == Method::kQueryTable;
}

class Allocator final : public grpc::ContextAllocator {
 public:
  explicit Allocator(Calls& calls) : calls_(calls) {}

  grpc::CallbackServerContext* NewCallbackServerContext() override { return new Call(calls_); }
  void Release(grpc::CallbackServerContext* context) override { delete context; }

  // For unknown methods. gRPC releases these here too, even if it made them itself.
  grpc::GenericCallbackServerContext* NewGenericCallbackServerContext() override {
    return new grpc::GenericCallbackServerContext();
  }
  void Release(grpc::GenericCallbackServerContext* context) override { delete context; }

 private:
  Calls& calls_;
};

}  // namespace

Call::~Call() {
  if (start_ == kNever) return;  // A health check, which was never listed.
  const std::lock_guard lock(calls_.mutex_);
  Hold({});
  calls_.open_.erase(place_);
  if (calls_.open_.empty()) calls_.emptied_.notify_all();
}

absl::Status Call::Admit(Method method, int64_t bytes) {
  method_ = method;
  start_ = Clock::now();
  auto grant = calls_.Authenticate(*this);
  const std::lock_guard lock(calls_.mutex_);
  place_ = calls_.open_.insert(calls_.open_.end(), this);
  WARPFOLD_ASSIGN_OR_RETURN(grant_, std::move(grant));
  WARPFOLD_RETURN_IF_ERROR(calls_.closed_);
  if (method == Method::kGetServerInfo) return absl::OkStatus();  // A full server still answers.
  WARPFOLD_RETURN_IF_ERROR(CheckLoad());
  WARPFOLD_RETURN_IF_ERROR(Take(bytes, IsStreaming(method) ? Share::kStream : Share::kUnary));
  Hold({.calls = 1, .bytes = bytes});
  return absl::OkStatus();
}

absl::Status Call::AdmitUnary(Method method, const grpc::ByteBuffer& request) {
  const auto bytes = static_cast<int64_t>(request.Length());
  absl::Status status = Admit(method, bytes);
  CountReceived(bytes);
  return status;
}

absl::Status Call::CheckLoad() const {
  const Limits& limits = calls_.limits_;
  if (calls_.usage_.calls >= limits.max_calls) {
    return absl::UnavailableError(
        fmt::format("the server is at its limit of {} open calls (--max-calls)", limits.max_calls));
  }
  return calls_.engine_.scheduler().CheckRoomForSmall();
}

engine::Engine& Call::engine() const { return grant_ ? *grant_->engine : calls_.engine_; }

const Limits& Call::limits() const { return calls_.limits_; }

absl::Status Call::Claim(int64_t bytes, Share share) {
  const std::lock_guard lock(calls_.mutex_);
  return Take(bytes, share);
}

absl::Status Call::Take(int64_t bytes, Share share) {
  const int64_t limit = calls_.limits_.max_bytes_in_flight;
  const int64_t room = limit / 4 * static_cast<int>(share);
  const int64_t others = calls_.usage_.bytes - held_.bytes;
  const int64_t wanted = held_.bytes + bytes;
  if (others + wanted <= room) {
    Hold({.calls = held_.calls, .bytes = wanted});
    return absl::OkStatus();
  }
  if (share != Share::kReadAhead && wanted <= room) missing_ = others + wanted - room;
  return {wanted > room ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kUnavailable,
          fmt::format("the call needs {} bytes in flight, and others hold {}; the limit is {}{} "
                      "(--max-in-flight-mib)",
                      wanted, others, limit,
                      share == Share::kUnary ? "" : fmt::format(", or {} for streams", room))};
}

void Call::Hold(const Usage& usage) {
  calls_.usage_.calls += usage.calls - held_.calls;
  calls_.usage_.bytes += usage.bytes - held_.bytes;
  held_ = usage;
}

void Call::CountReceived(int64_t bytes) {
  received_ += bytes;
  calls_.metrics_.CountReceived(method_, bytes);
}

void Call::CountSent(int64_t bytes) {
  sent_ += bytes;
  calls_.metrics_.CountSent(method_, bytes);
}

void Call::StopWaiting() {
  const Clock::time_point since = waiting_since_.exchange(kNever);
  if (since != kNever) waited_ += (Clock::now() - since).count();
}

void Call::Holds(engine::Holdings holdings) {
  memory_ = holdings.memory;
  store_ = holdings.store;
}

// A reply that is never read stalls a call too.
bool Call::Stalled(Clock::time_point now) const {
  const Clock::time_point since = std::min(waiting_since_.load(), concluded_at_);
  return since != kNever &&
         limits().patience.Exhausted(now - since, now - since + Clock::duration(waited_),
                                     received_ + sent_);
}

int64_t Call::Held(Room room) const {
  return room == Room::kMemory  ? memory_.load()
         : room == Room::kStore ? store_.load()
                                : held_.bytes;
}

absl::Status Call::MakeRoom(const absl::Status& refusal) {
  calls_.CutStalled(*this, Room::kMessages, missing_.exchange(0));
  if (const int64_t missing = engine().budget().Missing(refusal); missing > 0) {
    engine().scheduler().DropAbandoned();
    calls_.CutStalled(*this, Room::kMemory, missing);
  }
  engine::ArrayStore& store = engine().store();
  const core::MemoryBudget* const account =
      engine::ArrayStore::IsOverAccount(refusal) ? &store.quota() : nullptr;
  if (!calls_.CutStalled(*this, Room::kStore, store.Missing(refusal), account)) return refusal;
  return absl::UnavailableError(
      "stalled uploads held the room in the store. They have been ended, so try "
      "again");
}

grpc::Status Call::Conclude(const absl::Status& outcome, const engine::Execution& execution,
                            int64_t reply_bytes) {
  StopWaiting();
  if (store_ > 0) {
    const std::lock_guard lock(calls_.mutex_);
    if (cut_ != absl::StatusCode::kOk) calls_.relieved_at_ = Clock::now();
  }
  Holds({});
  const absl::Status status = outcome.ok() ? outcome : MakeRoom(outcome);
  const Clock::time_point now = Clock::now();
  absl::StatusCode seen = status.code();  // By the caller.
  if (IsCancelled() || absl::IsCancelled(status)) {
    seen = std::chrono::system_clock::now() >= deadline() ? absl::StatusCode::kDeadlineExceeded
                                                          : absl::StatusCode::kCancelled;
  }
  {
    const std::lock_guard lock(calls_.mutex_);
    Hold({.bytes = reply_bytes > kSmallReplyBytes ? reply_bytes : 0});
    concluded_at_ = now;
    if (cut_ != absl::StatusCode::kOk) seen = cut_;
  }
  if (reply_bytes > 0) CountSent(reply_bytes);
  calls_.metrics_.CountCall(method_, seen, now - start_, execution);
  if (calls_.access_log_ == AccessLog::kAll ||
      (calls_.access_log_ == AccessLog::kChanges && touched_.changes())) {
    const std::string_view token = grant_ ? grant_->name : std::string_view();
    Access{token, method_, seen, received_, sent_, now - start_}.Log(*this, touched_);
  }
  if (status.ok()) return grpc::Status::OK;

  if (absl::IsNotFound(status)) AddTrailingMetadata("warpfold-instance", calls_.engine_.instance());
  // Only the device's faults are errors, so that no caller can flood the log.
  const bool fault = absl::IsUnavailable(status) && engine::IsDeviceFault(status);
  const std::string message(status.message());
  log::Write(fault ? log::Level::kError : log::Level::kDebug, message);
  return {static_cast<grpc::StatusCode>(status.code()), message};
}

Calls::Calls(engine::Engine& engine, const Limits& limits, const Security& security,
             AccessLog access_log)
    : engine_(engine),
      limits_(limits),
      needs_token_(!security.tokens.empty()),
      access_log_(access_log),
      metrics_(engine) {
  engine.scheduler().set_max_waiting(limits.max_queued_requests);
  ReplaceTokens(security.tokens);
}

std::unique_ptr<grpc::ContextAllocator> Calls::NewAllocator() {
  return std::make_unique<Allocator>(*this);
}

Usage Calls::usage() const {
  const std::lock_guard lock(mutex_);
  return usage_;
}

void Calls::ReplaceTokens(std::span<const Token> tokens) {
  auto grants = std::make_shared<const Grants>(engine_, tokens);
  const std::lock_guard lock(mutex_);
  grants_.swap(grants);
}

absl::StatusOr<std::shared_ptr<const Grant>> Calls::Authenticate(
    const grpc::ServerContextBase& context) const {
  if (!needs_token_) return nullptr;
  const auto found = context.client_metadata().find("authorization");
  if (found == context.client_metadata().end()) {
    return absl::UnauthenticatedError(
        "the server needs a token: send 'authorization: Bearer TOKEN'");
  }
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Grants> grants = grants_;
  lock.unlock();
  const Grant* const grant = grants->Find({found->second.data(), found->second.size()});
  if (grant != nullptr) return std::shared_ptr<const Grant>(grants, grant);
  return absl::UnauthenticatedError("the call's bearer token is not one that the server accepts");
}

void Calls::Close(const absl::Status& status) {
  const std::lock_guard lock(mutex_);
  closed_.Update(status);
}

bool Calls::closed() const {
  const std::lock_guard lock(mutex_);
  return !closed_.ok();
}

void Calls::AwaitNone(Call::Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  emptied_.wait_until(lock, deadline, [this] { return open_.empty(); });
}

void Calls::CutAll(const absl::Status& status) {
  Cut(status, [](const Call& /*call*/) { return true; });
}

void Calls::CutIdle() {
  if (limits_.idle.count() == 0) return;
  const Call::Clock::time_point too_old = Call::Clock::now() - limits_.idle;
  Cut(absl::DeadlineExceededError(
          fmt::format("the caller sent and read nothing for the limit of {} s (--idle-seconds)",
                      std::chrono::duration<double>(limits_.idle).count())),
      [&](const Call& call) {
        return std::min(call.waiting_since_.load(), call.concluded_at_) <= too_old;
      });
}

bool Calls::CutStalled(const Call& needy, Call::Room room, int64_t missing,
                       const core::MemoryBudget* account) {
  if (missing == 0 || limits_.idle.count() == 0) return false;
  struct Holder {
    int64_t bytes;
    const Call* call;  // It may end meanwhile, so this only tells it from the others.
    std::shared_ptr<engine::Uploads::Upload> upload;
  };
  std::vector<Holder> holders;
  if (room == Call::Room::kStore) {
    for (auto& [upload, bytes] : engine_.uploads().Stalled(limits_.patience, account)) {
      holders.push_back({bytes, nullptr, std::move(upload)});
    }
  }
  const Call::Clock::time_point now = Call::Clock::now();
  {
    const std::lock_guard lock(mutex_);
    // The room may have come back since the refusal, or be on its way.
    if (room == Call::Room::kStore && needy.start_ <= relieved_at_) return true;
    for (const Call* call : open_) {
      if (account != nullptr && account != &call->engine().store().quota()) continue;
      if (call->cut_ != absl::StatusCode::kOk) {
        missing -= call->Held(room);
      } else if (call->Stalled(now)) {
        holders.push_back({call->Held(room), call});
      }
    }
  }
  std::ranges::sort(holders, std::greater(), &Holder::bytes);
  auto spared = holders.begin();
  while (missing > 0 && spared != holders.end()) missing -= spared++->bytes;
  if (missing > 0) return false;

  holders.erase(spared, holders.end());
  for (const Holder& holder : holders) {
    if (holder.upload == nullptr) continue;
    engine_.uploads().Abort(*holder.upload).IgnoreError();  // It may have ended by itself.
    const std::lock_guard lock(mutex_);
    relieved_at_ = Call::Clock::now();
  }
  Cut(absl::UnavailableError(
          "the caller stalled while the call held memory that another one needed"),
      [&](const Call& call) {
        return call.Stalled(now) && std::ranges::count(holders, &call, &Holder::call) > 0;
      });
  return true;
}

void Calls::Cut(const absl::Status& status, const std::function<bool(const Call&)>& chosen) {
  std::vector<grpc_call*> victims;
  {
    const std::lock_guard lock(mutex_);
    for (Call* call : open_) {
      if (call->cut_ != absl::StatusCode::kOk || !chosen(*call)) continue;
      call->cut_ = status.code();
      grpc_call_ref(victims.emplace_back(call->c_call()));
    }
  }
  // Without the lock, since gRPC may end a call on this very thread.
  for (grpc_call* call : victims) {
    CancelWith(call, status);
    grpc_call_unref(call);
  }
}

void CancelWith(grpc_call* call, const absl::Status& status) {
  grpc_call_cancel_with_status(call, static_cast<grpc_status_code>(status.code()),
                               std::string(status.message()).c_str(), nullptr);
}

}  // namespace warpfold::rpc
