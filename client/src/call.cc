#include "client/src/call.h"

#include <algorithm>
#include <memory>
#include <stop_token>
#include <utility>

#include "client/src/address.h"
#include "client/src/retry.h"
#include "client/src/security.h"
#include "grpcpp/alarm.h"
#include "grpcpp/client_context.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/support/channel_arguments.h"

namespace warpfold::internal {
namespace {

std::shared_ptr<grpc::Channel> MakeChannel(const std::string& address,
                                           const ClientOptions& options) {
  const RetryPolicy& retry = options.retry;
  grpc::ChannelArguments arguments;
  // gRPC's throughput scales with connections, and by default equal channels share one.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Its own retries would keep sent messages, and with them the caller's memory.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // Between its attempts to connect, gRPC fails calls at once. By default they are a second or more
  // apart, and our retries would be spent on that.
  const auto clamped = [](std::chrono::milliseconds time) {
    return static_cast<int>(std::clamp<int64_t>(time.count(), 100, 1000));
  };
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, clamped(retry.initial_backoff));
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, clamped(retry.max_backoff));
  // gRPC cannot end a call, even at its deadline, while a write to a full socket is pending. With
  // keepalive on, it sets TCP_USER_TIMEOUT, so the kernel drops a connection to a peer that has
  // frozen or vanished. Servers refuse pings that are less than five minutes apart.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 6 * 60 * 1000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20 * 1000);
  if (IsLocalAddress(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (!options.tls) {
    return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
  }
  const TlsOptions& tls = *options.tls;
  if (!tls.server_name.empty()) arguments.SetSslTargetNameOverride(tls.server_name);
  const grpc::SslCredentialsOptions pem = {
      .pem_root_certs = tls.ca, .pem_private_key = tls.key, .pem_cert_chain = tls.cert};
  return grpc::CreateCustomChannel(address, grpc::SslCredentials(pem), arguments);
}

absl::Status FromGrpc(const grpc::Status& status, const ClientOptions& options) {
  if (status.ok()) return absl::OkStatus();
  return {static_cast<absl::StatusCode>(status.error_code()),
          ExplainFailure(status.error_message(), options)};
}

// A ClientContext that follows a deadline and a stop token, and carries any bearer token.
class Context {
 public:
  Context(std::chrono::system_clock::time_point deadline, const std::stop_token& stop,
          const std::string& token)
      : on_stop_(stop, Cancel{&context_}) {
    context_.set_deadline(deadline);
    if (!token.empty()) context_.AddMetadata("authorization", "Bearer " + token);
  }

  grpc::ClientContext* get() { return &context_; }

 private:
  struct Cancel {
    void operator()() const { context->TryCancel(); }
    grpc::ClientContext* context;
  };

  grpc::ClientContext context_;
  std::stop_callback<Cancel> on_stop_;
};

}  // namespace

Connection::Connection(const std::string& address, const ClientOptions& client_options)
    : stub(MakeChannel(address, client_options)), options(client_options) {}

Call::Call(Connection& connection, grpc::CompletionQueue& queue, const CallOptions& options,
           Clock::time_point start)
    : connection_(&connection),
      queue_(&queue),
      options_(&options),
      deadline_(options.deadline.value_or(Clock::time_point::max())) {
  if (options.timeout && deadline_ > start && *options.timeout < deadline_ - start) {
    deadline_ = start + *options.timeout;
  }
}

absl::Status Call::Interruption() const {
  if (options_->stop.stop_requested()) return absl::CancelledError("cancelled");
  if (deadline_ != Clock::time_point::max() && Clock::now() >= deadline_) {
    return absl::DeadlineExceededError("deadline exceeded");
  }
  return absl::OkStatus();
}

void Call::ReportSent(int64_t bytes) {
  progress_.sent_bytes += bytes;
  if (options_->progress) options_->progress(progress_);
}

Task<absl::Status> Call::Unary(const char* method, grpc::ByteBuffer& request,
                               grpc::ByteBuffer& response) {
  grpc::Status status;
  {
    const std::string name = method;
    Context context(deadline_, options_->stop, connection_->options.token);
    const auto rpc = connection_->stub.PrepareUnaryCall(context.get(), name, request, queue_);
    Event finished;
    rpc->StartCall();
    rpc->Finish(&response, &status, &finished);
    co_await finished;
  }
  request.Clear();
  co_return co_await Reclaim(FromGrpc(status, connection_->options));
}

Task<absl::Status> Call::Stream(const char* method, grpc::ByteBuffer& header, Chunker& chunker,
                                StreamDecoder& decoder) {
  const int64_t sent_before = progress_.sent_bytes;
  absl::Status status;
  {
    const std::string name = method;
    Context context(deadline_, options_->stop, connection_->options.token);
    const auto stream = connection_->stub.PrepareCall(context.get(), name, queue_);
    Event event;
    stream->StartCall(&event);
    bool open = co_await event;
    if (open) {
      stream->Write(header, &event);
      open = co_await event;
    }
    if (open) status = co_await SendChunks(*stream, chunker);
    // The server must not take a broken input for a whole one.
    if (!status.ok()) context.get()->TryCancel();
    while (open) {
      grpc::ByteBuffer response;
      stream->Read(&response, &event);
      open = co_await event;
      if (!open || !status.ok()) continue;
      status = decoder.Add(response);
      if (!status.ok()) context.get()->TryCancel();
    }
    grpc::Status final_status;
    stream->Finish(&final_status, &event);
    co_await event;
    status.Update(FromGrpc(final_status, connection_->options));
  }
  header.Clear();
  if (!status.ok()) progress_.sent_bytes = sent_before;
  co_return co_await Reclaim(status);
}

// Fails only if an input does. If the stream breaks, its own status says why.
Task<absl::Status> Call::SendChunks(RawStream& stream, Chunker& chunker) {
  Event event;
  absl::StatusOr<Chunk> chunk = chunker.Next();
  while (chunk.ok() && chunk->bytes() > 0) {
    const int64_t bytes = chunk->bytes();
    const grpc::ByteBuffer message = EncodeChunk(*chunk, lender_);
    stream.Write(message, &event);
    chunk = chunker.Next();  // While the last one is on its way.
    const bool written = co_await event;
    if (!written) co_return chunk.status();
    ReportSent(bytes);
  }
  if (!chunk.ok()) co_return chunk.status();
  stream.WritesDone(&event);
  co_await event;
  co_return absl::OkStatus();
}

Task<absl::Status> Call::WithRetries(const std::function<Task<absl::Status>()>& attempt,
                                     const std::function<bool()>& rewind) {
  return Retry(
      connection_->options.retry, attempt, [rewind] { return !rewind || rewind(); },
      [this](std::chrono::nanoseconds duration) { return Sleep(duration); });
}

Task<absl::Status> Call::Sleep(std::chrono::nanoseconds duration) {
  Event rang;
  grpc::Alarm alarm;
  alarm.Set(queue_, std::min<Clock::time_point>(Clock::now() + duration, deadline_), &rang);
  const auto wake = [&alarm] { alarm.Cancel(); };
  const std::stop_callback on_stop(options_->stop, wake);
  co_await rang;
  co_return Interruption();
}

Task<absl::Status> Call::Reclaim(absl::Status status) {
  // gRPC has nearly always dropped a message by the time its call ends, but does not promise to.
  while (!lender_.all_returned()) {
    Event rang;
    grpc::Alarm alarm;
    alarm.Set(queue_, Clock::now() + std::chrono::milliseconds(1), &rang);
    co_await rang;
  }
  co_return status;
}

}  // namespace warpfold::internal
