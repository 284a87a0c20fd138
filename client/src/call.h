// One call of the library as gRPC sees it: its attempts, deadline, cancellation and progress.

#ifndef WARPFOLD_CLIENT_SRC_CALL_H_
#define WARPFOLD_CLIENT_SRC_CALL_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "client/src/chunker.h"
#include "client/src/task.h"
#include "client/src/wire.h"
#include "grpcpp/completion_queue.h"
#include "grpcpp/generic/generic_stub.h"
#include "warpfold/client.h"

namespace warpfold::internal {

// What the calls of one Client share.
struct Connection {
  Connection(const std::string& address, const ClientOptions& client_options);

  grpc::GenericStub stub;
  ClientOptions options;
};

// Arguments passed by reference must outlive the task that takes them.
class Call {
 public:
  using Clock = std::chrono::system_clock;

  // The timeout counts from `start`.
  Call(Connection& connection, grpc::CompletionQueue& queue, const CallOptions& options,
       Clock::time_point start);

  // Lends the caller's memory to this call's messages. Each attempt waits until it is all back.
  Lender& lender() { return lender_; }

  // One attempt at a unary method. It consumes `request`.
  Task<absl::Status> Unary(const char* method, grpc::ByteBuffer& request,
                           grpc::ByteBuffer& response);

  // One attempt at a streaming method: `header`, which it consumes, then every chunk. The responses
  // go to `decoder`.
  Task<absl::Status> Stream(const char* method, grpc::ByteBuffer& header, Chunker& chunker,
                            StreamDecoder& decoder);

  // Repeats `attempt` by the connection's policy. `rewind` says whether it can be repeated.
  Task<absl::Status> WithRetries(const std::function<Task<absl::Status>()>& attempt,
                                 const std::function<bool()>& rewind = nullptr);

  // CANCELLED or DEADLINE_EXCEEDED if the call should go no further.
  absl::Status Interruption() const;

  void SetTotalBytes(std::optional<int64_t> bytes) { progress_.total_bytes = bytes; }
  void ReportSent(int64_t bytes);

 private:
  using RawStream = grpc::GenericClientAsyncReaderWriter;

  Task<absl::Status> SendChunks(RawStream& stream, Chunker& chunker);
  // Waits, but not past an interruption, which it returns.
  Task<absl::Status> Sleep(std::chrono::nanoseconds duration);
  // Returns `status` once gRPC has let go of the caller's memory.
  Task<absl::Status> Reclaim(absl::Status status);

  Connection* connection_;
  grpc::CompletionQueue* queue_;
  const CallOptions* options_;
  Clock::time_point deadline_;
  Lender lender_;
  Progress progress_;
};

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_CALL_H_
