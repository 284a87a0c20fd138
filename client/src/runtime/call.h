// One call of the library as gRPC sees it: its attempts, deadline, cancellation and progress.

#ifndef WARPFOLD_CLIENT_SRC_RUNTIME_CALL_H_
#define WARPFOLD_CLIENT_SRC_RUNTIME_CALL_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "client/src/connection.h"
#include "client/src/runtime/coroutine.h"
#include "client/src/wire/encoding.h"
#include "grpcpp/completion_queue.h"
#include "grpcpp/generic/generic_stub.h"
#include "warpfold/client.h"

namespace warpfold::internal {

// The messages of a streaming method: a header, then any data, then the responses.
class Conversation {
 public:
  struct Data {
    grpc::ByteBuffer message;
    // What it counts for in the call's progress. 0 marks the end, and is not sent.
    int64_t bytes = 0;
  };

  Conversation() = default;
  virtual ~Conversation() = default;
  Conversation(const Conversation&) = delete;
  Conversation& operator=(const Conversation&) = delete;

  // An error from Next() or Receive() cancels the call, and becomes its status.
  virtual grpc::ByteBuffer Header() = 0;
  virtual absl::StatusOr<Data> Next() { return Data{}; }
  virtual absl::Status Receive(grpc::ByteBuffer& response) = 0;

  // Goes back to the start for another attempt, or returns false.
  virtual bool Restart() = 0;
};

// Arguments passed by reference must outlive the coroutine that takes them.
class Call {
 public:
  using Clock = std::chrono::system_clock;

  // The timeout counts from `start`. `channel` picks one of the connection's stubs.
  Call(Connection& connection, grpc::CompletionQueue& queue, const CallOptions& options,
       Clock::time_point start, int channel = 0);

  Connection& connection() const { return *connection_; }
  grpc::CompletionQueue& queue() const { return *queue_; }
  Clock::time_point deadline() const { return deadline_; }
  const std::stop_token& stop() const { return options_->stop; }
  // The client's metadata and the call's own. If it is invalid, every RPC fails before it starts.
  const Metadata& metadata() const { return metadata_; }

  // Lends the caller's memory to this call's messages. Each attempt waits until it is all back.
  Lender& lender() { return lender_; }

  // One attempt at a unary method. It consumes `request`, which borrows from `lender`. Several may
  // run at once, if each has its own lender.
  Coroutine<absl::Status> Unary(const char* method, grpc::ByteBuffer& request,
                                grpc::ByteBuffer& response, const Lender& lender);
  // The same with retries, for a request that is encoded whole.
  Coroutine<absl::Status> UnaryWithRetries(const char* method, const std::string& request,
                                           grpc::ByteBuffer& response);

  // A streaming method, with retries.
  Coroutine<absl::Status> Stream(const char* method, Conversation& conversation);

  // Repeats `attempt` by the connection's policy. `rewind` says whether it can be repeated.
  Coroutine<absl::Status> WithRetries(const std::function<Coroutine<absl::Status>()>& attempt,
                                      const std::function<bool()>& rewind = nullptr);

  // CANCELLED or DEADLINE_EXCEEDED if the call should go no further.
  absl::Status Interruption() const;

  void SetTotalBytes(std::optional<int64_t> bytes) { progress_.total_bytes = bytes; }
  void ReportSent(int64_t bytes);
  int64_t sent_bytes() const { return progress_.done_bytes; }
  // Takes back what must be sent again.
  void RevertSent(int64_t sent_before) { progress_.done_bytes = sent_before; }

 private:
  using RawStream = grpc::GenericClientAsyncReaderWriter;

  Coroutine<absl::Status> StreamOnce(const char* method, Conversation& conversation);
  Coroutine<absl::Status> SendData(RawStream& stream, Conversation& conversation);
  // Waits, but not past an interruption, which it returns.
  Coroutine<absl::Status> Sleep(std::chrono::nanoseconds duration);
  // Returns `status` once gRPC has let go of the caller's memory.
  Coroutine<absl::Status> Reclaim(const Lender& lender, absl::Status status);

  Connection* connection_;
  grpc::GenericStub* stub_;
  grpc::CompletionQueue* queue_;
  const CallOptions* options_;
  Clock::time_point deadline_;
  Metadata metadata_;
  Lender lender_;
  Progress progress_;
};

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_RUNTIME_CALL_H_
