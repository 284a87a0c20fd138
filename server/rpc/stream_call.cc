// Every way to end, a refusal and a cancellation too, goes through the job, which completes once.
//
// A stream claims room for a whole message before it reads one, so it is never refused half-way:
// where memory is short, it only reads less far ahead.

#include "server/rpc/stream_call.h"

#include <array>
#include <span>

#include "server/engine/stream_job.h"
#include "server/rpc/codec.h"
#include "server/rpc/wire.h"

namespace warpfold::rpc {
namespace {

absl::Status Cancellation() { return absl::CancelledError("the call was cancelled"); }

int64_t SizeOf(const grpc::ByteBuffer& bytes) { return static_cast<int64_t>(bytes.Length()); }

class StreamCall final : public StreamReactor, private engine::StreamJob::Caller {
 public:
  StreamCall(const Host& host, Call& call) : host_(host), call_(call), job_(host.engine, *this) {
    const absl::Status admitted = call.Admit(Method::kReduceStream, kMaxMessageBytes);
    if (admitted.ok()) {
      ReadInto(header_);
    } else {
      job_.Fail(admitted);
    }
  }

 private:
  void OnReadDone(bool ok) override {
    call_.StopWaiting();
    if (!ok) return OnEnd();
    v1::ReduceStreamRequest& message = *reading_;
    const int64_t size = SizeOf(received_);
    call_.CountReceived(size);
    const absl::Status parsed = ParsePart(received_, message);
    received_.Clear();
    if (!parsed.ok()) return job_.Fail(parsed);

    if (&message == &header_) {
      OnHeader(size);
    } else if (message.has_chunk()) {
      job_.Push(Decode(message.chunk()));
    } else {
      Refuse(message.has_header() ? "the stream has a second header"
                                  : "a message of the stream has neither a header nor a chunk");
    }
  }

  void OnHeader(int64_t size) {
    if (!header_.has_header()) return Refuse("the stream's first message must be a header");
    const absl::Status claimed = call_.Claim(size, Share::kStream);
    if (!claimed.ok()) return job_.Fail(claimed);
    job_.Start(Decode(header_.header(), host_.limits.request));
  }

  void OnEnd() {
    if (Cancelled()) return job_.Fail(Cancellation());
    if (reading_ == &header_) return Refuse("the stream ended before its header");
    job_.End();
  }

  void OnWriteDone(bool ok) override {
    call_.StopWaiting();
    job_.Written(ok ? absl::OkStatus() : Cancellation());
  }

  // A write into a full socket can outlast the call, and the request's memory should not.
  void OnCancel() override { job_.Abort(Cancellation()); }

  void OnDone() override { delete this; }

  void Refuse(const char* why) { job_.Fail(absl::InvalidArgumentError(why)); }

  void ReadInto(v1::ReduceStreamRequest& message) {
    reading_ = &message;
    call_.StartWaiting();
    StartRead(&received_);
  }

  bool Cancelled() const override { return call_.IsCancelled(); }

  void Read(int slot) override { ReadInto(window_[slot]); }

  bool Widen() override { return call_.Claim(kMaxMessageBytes, Share::kReadAhead).ok(); }

  absl::Status Prepare(std::span<const engine::Result> piece) override {
    v1::ReduceStreamResponse response;
    Encode(piece, *response.mutable_results());
    return Serialize(response, prepared_);
  }

  void Write() override {
    reply_.Swap(&prepared_);
    call_.CountSent(SizeOf(reply_));
    call_.StartWaiting();
    StartWrite(&reply_);
  }

  void Complete(engine::Outcome outcome, const engine::Execution& execution) override {
    if (!outcome.ok()) return Finish(call_.Conclude(outcome.status(), execution));
    v1::ReduceStreamResponse response;
    Encode(*outcome, *response.mutable_results());
    host_.Describe(execution, *response.mutable_execution());
    const absl::Status status = Serialize(response, reply_);
    if (!status.ok()) return Finish(call_.Conclude(status, execution));
    StartWriteAndFinish(&reply_, {}, call_.Conclude(status, execution, SizeOf(reply_)));
  }

  const Host& host_;
  Call& call_;
  grpc::ByteBuffer received_;
  grpc::ByteBuffer prepared_;
  grpc::ByteBuffer reply_;
  v1::ReduceStreamRequest header_;  // It holds the data of any inline input.
  std::array<v1::ReduceStreamRequest, engine::StreamJob::kWindow> window_;
  v1::ReduceStreamRequest* reading_ = &header_;
  engine::StreamJob job_;
};

}  // namespace

StreamReactor* StartStreamCall(const Host& host, Call& call) { return new StreamCall(host, call); }

}  // namespace warpfold::rpc
