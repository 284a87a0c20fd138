#include "server/rpc/calls.h"

#include <fmt/core.h>
#include <grpc/grpc.h>
#include <grpcpp/generic/async_generic_service.h>

#include <algorithm>
#include <string>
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
  const absl::Status authenticated = calls_.Authenticate(*this);
  const std::lock_guard lock(calls_.mutex_);
  place_ = calls_.open_.insert(calls_.open_.end(), this);
  WARPFOLD_RETURN_IF_ERROR(authenticated);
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
  if (calls_.engine_.scheduler().queued() >= limits.max_queued_requests) {
    return absl::UnavailableError(
        fmt::format("the server is at its limit of {} queued requests (--max-queued-requests)",
                    limits.max_queued_requests));
  }
  return absl::OkStatus();
}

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

void Call::CountReceived(int64_t bytes) { calls_.metrics_.CountReceived(method_, bytes); }

void Call::CountSent(int64_t bytes) { calls_.metrics_.CountSent(method_, bytes); }

grpc::Status Call::Conclude(const absl::Status& status, const engine::Execution& execution,
                            int64_t reply_bytes) {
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
  if (status.ok()) return grpc::Status::OK;

  if (absl::IsNotFound(status)) AddTrailingMetadata("warpfold-instance", calls_.engine_.instance());
  // Only the device's faults are errors, so that no caller can flood the log.
  const bool fault = absl::IsUnavailable(status) && engine::IsDeviceFault(status);
  const std::string message(status.message());
  log::Write(fault ? log::Level::kError : log::Level::kDebug, message);
  return {static_cast<grpc::StatusCode>(status.code()), message};
}

std::unique_ptr<grpc::ContextAllocator> Calls::NewAllocator() {
  return std::make_unique<Allocator>(*this);
}

Usage Calls::usage() const {
  const std::lock_guard lock(mutex_);
  return usage_;
}

absl::Status Calls::Authenticate(const grpc::ServerContextBase& context) const {
  if (!tokens_.required()) return absl::OkStatus();
  const auto found = context.client_metadata().find("authorization");
  if (found == context.client_metadata().end()) {
    return absl::UnauthenticatedError(
        "the server needs a token: send 'authorization: Bearer TOKEN'");
  }
  if (tokens_.Accept({found->second.data(), found->second.size()})) return absl::OkStatus();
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
