// The open calls of a server: which may start, what they hold, and how the server cuts them short.

#ifndef WARPFOLD_SERVER_RPC_CALLS_H_
#define WARPFOLD_SERVER_RPC_CALLS_H_

#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/engine/calls/job.h"
#include "server/engine/engine.h"
#include "server/rpc/access_log.h"
#include "server/rpc/limits.h"
#include "server/rpc/metrics.h"
#include "server/rpc/security.h"

namespace warpfold::rpc {

class Calls;

// The quarters of the bytes in flight that may be taken once a claim is met. So streams that read
// ahead leave room for new streams, and streams, stalled or not, leave room for unary calls.
enum class Share : uint8_t { kReadAhead = 2, kStream = 3, kUnary = 4 };

// gRPC's context of a call, with what the server keeps beside it. gRPC destroys it once the reply
// is written or the call is cancelled, and whatever it still holds then returns. Thread-safe.
class Call final : public grpc::CallbackServerContext {
 public:
  using Clock = std::chrono::steady_clock;

  // For a server whose context allocator is Calls::NewAllocator().
  static Call& Of(grpc::CallbackServerContext* context) { return static_cast<Call&>(*context); }

  explicit Call(Calls& calls) : calls_(calls) {}
  ~Call() override;

  // Call once, first. Checks the token and the limits, and claims `bytes`. Conclude() must follow,
  // whatever it returns.
  absl::Status Admit(Method method, int64_t bytes);

  // The same for a call that has one message, which it claims and counts.
  absl::Status AdmitUnary(Method method, const grpc::ByteBuffer& request);

  // Once it is admitted: the engine, as far as its token allows.
  engine::Engine& engine() const;

  const Limits& limits() const;
  Touched& touched() { return touched_; }

  // Claims more bytes in flight.
  absl::Status Claim(int64_t bytes, Share share);

  void CountReceived(int64_t bytes);
  void CountSent(int64_t bytes);

  // Between these two the call waits for its caller, and is cut if that takes too long.
  void StartWaiting() { waiting_since_ = Clock::now(); }
  void StopWaiting();

  // What its job holds while it waits. If it stalls, it is cut once another call needs that.
  void Holds(engine::Holdings holdings);

  // For a refusal of the call, or of one of its requests. If stalled calls hold the memory or the
  // room in the store that was missing, it cuts them, and the refusal becomes UNAVAILABLE.
  absl::Status MakeRoom(const absl::Status& refusal);

  // Counts the call, returns its claims, and gives the status to finish with. Call it before the
  // last reply is sent, so that a caller's next call never competes with its last.
  grpc::Status Conclude(const absl::Status& outcome, const engine::Execution& execution = {},
                        int64_t reply_bytes = 0);

 private:
  friend class Calls;

  static constexpr Clock::time_point kNever = Clock::time_point::max();

  // What calls compete for.
  enum class Room : uint8_t { kMemory, kStore, kMessages };

  // These need the lock of `calls_`.
  bool Stalled(Clock::time_point now) const;
  int64_t Held(Room room) const;
  absl::Status CheckLoad() const;
  absl::Status Take(int64_t bytes, Share share);
  void Hold(const Usage& usage);

  Calls& calls_;
  Method method_ = Method::kReduce;
  Clock::time_point start_ = kNever;    // Until Admit().
  std::shared_ptr<const Grant> grant_;  // Null if the server has no tokens.
  Touched touched_;
  std::atomic<int64_t> received_ = 0;
  std::atomic<int64_t> sent_ = 0;
  std::atomic<Clock::time_point> waiting_since_ = kNever;
  std::atomic<Clock::rep> waited_ = 0;  // Before that.
  std::atomic<int64_t> memory_ = 0;     // These two are its holdings.
  std::atomic<int64_t> store_ = 0;
  std::atomic<int64_t> missing_ = 0;  // The bytes in flight for lack of which it was refused.

  // Under the lock of `calls_`.
  std::list<Call*>::iterator place_;
  Usage held_;
  Clock::time_point concluded_at_ = kNever;
  absl::StatusCode cut_ = absl::StatusCode::kOk;
};

// Thread-safe. It must outlive the gRPC server.
class Calls {
 public:
  Calls(engine::Engine& engine, const Limits& limits, const Security& security,
        AccessLog access_log);

  std::unique_ptr<grpc::ContextAllocator> NewAllocator();

  const Limits& limits() const { return limits_; }
  const Metrics& metrics() const { return metrics_; }
  Usage usage() const;

  // UNAUTHENTICATED if the call lacks a token that it needs, and null if it needs none.
  absl::StatusOr<std::shared_ptr<const Grant>> Authenticate(
      const grpc::ServerContextBase& context) const;

  // For the calls that begin from now on. It cannot turn the need for a token on or off.
  void ReplaceTokens(std::span<const Token> tokens);

  // Refuses new calls from now on, with the first status that it is given.
  void Close(const absl::Status& status);
  bool closed() const;

  // Returns once no call is open, or at the deadline.
  void AwaitNone(Call::Clock::time_point deadline);

  // These end calls at once, whatever they wait for, and tell their callers why.
  void CutAll(const absl::Status& status);
  void CutIdle();

 private:
  friend class Call;

  void Cut(const absl::Status& status, const std::function<bool(const Call&)>& chosen);

  // Ends as few stalled calls and uploads as hold `missing` bytes of that room together. If all of
  // them hold less, it ends none, and returns false. If `account` is not null, only those count
  // that use that quota.
  bool CutStalled(const Call& needy, Call::Room room, int64_t missing,
                  const core::MemoryBudget* account = nullptr);

  engine::Engine& engine_;
  const Limits limits_;
  const bool needs_token_;
  const AccessLog access_log_;
  Metrics metrics_;

  mutable std::mutex mutex_;
  std::condition_variable emptied_;
  std::shared_ptr<const Grants> grants_;
  std::list<Call*> open_;
  Usage usage_;
  absl::Status closed_;
  Call::Clock::time_point relieved_at_;  // When a stalled caller last gave up room in the store.
};

// Cancels a call. Unlike TryCancel(), it sends the caller a status.
void CancelWith(grpc_call* call, const absl::Status& status);

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_CALLS_H_
