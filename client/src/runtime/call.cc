#include "client/src/runtime/call.h"

#include <algorithm>
#include <memory>
#include <new>
#include <stop_token>
#include <utility>

#include "client/src/metadata.h"
#include "client/src/runtime/retry.h"
#include "client/src/security.h"
#include "client/src/status.h"
#include "grpcpp/alarm.h"
#include "grpcpp/client_context.h"

namespace warpfold::internal {
namespace {

absl::Status FromGrpc(const grpc::Status& status, const grpc::ClientContext& context,
                      const ClientOptions& options, const std::stop_token& stop) {
  if (status.ok()) return absl::OkStatus();
  // A stopping server's gRPC cancels the calls that it has not yet handed over (grpc/grpc#41785).
  if (status.error_code() == grpc::CANCELLED && !stop.stop_requested()) {
    return absl::UnavailableError("the server dropped the call, and may be stopping");
  }
  absl::Status error(static_cast<absl::StatusCode>(status.error_code()),
                     ExplainFailure(status.error_message(), options));
  for (const auto& [key, value] : context.GetServerTrailingMetadata()) {
    if (key == "warpfold-instance")
      error.SetPayload(kInstancePayload, absl::Cord(absl::string_view(value.data(), value.size())));
  }
  return error;
}

// A ClientContext that follows a call's deadline and stop token, and carries its metadata and any
// bearer token. The metadata must have been checked, since gRPC aborts on a bad key or value.
class Context {
 public:
  explicit Context(const Call& call) : on_stop_(call.stop(), Cancel{&context_}) {
    context_.set_deadline(call.deadline());
    for (const auto& [key, value] : call.metadata()) context_.AddMetadata(key, value);
    const std::string& token = call.connection().options().token;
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

Call::Call(Connection& connection, grpc::CompletionQueue& queue, const CallOptions& options,
           Clock::time_point start, int channel)
    : connection_(&connection),
      stub_(&connection.stub(channel)),
      queue_(&queue),
      options_(&options),
      deadline_(options.deadline.value_or(Clock::time_point::max())),
      metadata_(options.metadata) {
  const Metadata& shared = connection.options().metadata;
  metadata_.insert(shared.begin(), shared.end());  // A key that is there keeps its value.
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
  progress_.done_bytes += bytes;
  if (options_->progress) options_->progress(progress_);
}

Coroutine<absl::Status> Call::Unary(const char* method, grpc::ByteBuffer& request,
                                    grpc::ByteBuffer& response, const Lender& lender) {
  absl::Status status = CheckMetadata(metadata_);
  if (status.ok()) {
    const std::string name = method;
    Context context(*this);
    const auto rpc = stub_->PrepareUnaryCall(context.get(), name, request, queue_);
    Event finished;
    rpc->StartCall();
    grpc::Status final_status;
    rpc->Finish(&response, &final_status, &finished);
    co_await finished;
    status = FromGrpc(final_status, *context.get(), connection_->options(), options_->stop);
  }
  request.Clear();
  co_return co_await Reclaim(lender, status);
}

Coroutine<absl::Status> Call::UnaryWithRetries(const char* method, const std::string& request,
                                               grpc::ByteBuffer& response) {
  grpc::ByteBuffer message;
  Coroutine<absl::Status> attempts = WithRetries([&] {
    message = ToMessage(request);
    return Unary(method, message, response, lender_);
  });
  co_return co_await std::move(attempts);
}

Coroutine<absl::Status> Call::Stream(const char* method, Conversation& conversation) {
  return WithRetries([this, method, &conversation] { return StreamOnce(method, conversation); },
                     [&conversation] { return conversation.Restart(); });
}

Coroutine<absl::Status> Call::StreamOnce(const char* method, Conversation& conversation) {
  const int64_t sent_before = progress_.done_bytes;
  absl::Status status = CheckMetadata(metadata_);
  if (status.ok()) {
    const std::string name = method;
    Context context(*this);
    const auto stream = stub_->PrepareCall(context.get(), name, queue_);
    Event event;
    stream->StartCall(&event);
    bool open = co_await event;
    if (open) {
      const grpc::ByteBuffer header = conversation.Header();
      stream->Write(header, &event);
      open = co_await event;
    }
    if (open) status = co_await SendData(*stream, conversation);
    // The server must not take a broken input for a whole one.
    if (!status.ok()) context.get()->TryCancel();
    while (open) {
      grpc::ByteBuffer response;
      stream->Read(&response, &event);
      open = co_await event;
      if (!open || !status.ok()) continue;
      try {
        status = conversation.Receive(response);
      } catch (const std::bad_alloc&) {
        status = absl::ResourceExhaustedError("this process has too little memory for the reply");
      }
      if (!status.ok()) context.get()->TryCancel();
    }
    grpc::Status final_status;
    stream->Finish(&final_status, &event);
    co_await event;
    status.Update(FromGrpc(final_status, *context.get(), connection_->options(), options_->stop));
  }
  if (!status.ok()) RevertSent(sent_before);
  co_return co_await Reclaim(lender_, status);
}

// Fails only if an input does. If the stream breaks, its own status says why.
Coroutine<absl::Status> Call::SendData(RawStream& stream, Conversation& conversation) {
  Event event;
  absl::StatusOr<Conversation::Data> data = conversation.Next();
  while (data.ok() && data->bytes > 0) {
    const int64_t bytes = data->bytes;
    grpc::ByteBuffer message;
    message.Swap(&data->message);
    stream.Write(message, &event);
    data = conversation.Next();  // While the last one is on its way.
    const bool written = co_await event;
    if (!written) co_return data.status();
    ReportSent(bytes);
  }
  if (!data.ok()) co_return data.status();
  stream.WritesDone(&event);
  co_await event;
  co_return absl::OkStatus();
}

Coroutine<absl::Status> Call::WithRetries(const std::function<Coroutine<absl::Status>()>& attempt,
                                          const std::function<bool()>& rewind) {
  return Retry(
      connection_->options().retry, attempt, [rewind] { return !rewind || rewind(); },
      [this](std::chrono::nanoseconds duration) { return Sleep(duration); });
}

Coroutine<absl::Status> Call::Sleep(std::chrono::nanoseconds duration) {
  Event rang;
  grpc::Alarm alarm;
  alarm.Set(queue_, std::min<Clock::time_point>(Clock::now() + duration, deadline_), &rang);
  const auto wake = [&alarm] { alarm.Cancel(); };
  const std::stop_callback on_stop(options_->stop, wake);
  co_await rang;
  co_return Interruption();
}

Coroutine<absl::Status> Call::Reclaim(const Lender& lender, absl::Status status) {
  // gRPC has nearly always dropped a message by the time its call ends, but does not promise to.
  while (!lender.all_returned()) {
    Event rang;
    grpc::Alarm alarm;
    alarm.Set(queue_, Clock::now() + std::chrono::milliseconds(1), &rang);
    co_await rang;
  }
  co_return status;
}

}  // namespace warpfold::internal
