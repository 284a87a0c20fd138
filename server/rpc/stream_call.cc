// Every way to end, a refusal and a cancellation too, goes through the driver, which completes
// once.
//
// A stream claims room for a whole message before it reads one, so it is never refused half-way:
// where memory is short, it only reads less far ahead.

#include "server/rpc/stream_call.h"

#include <memory>
#include <utility>

#include "kernels/types/float_mode.h"
#include "server/engine/calls/driver.h"
#include "server/rpc/protocols.h"

namespace warpfold::rpc {
namespace {

absl::Status Cancellation() { return absl::CancelledError("the call was cancelled"); }

int64_t SizeOf(const grpc::ByteBuffer& bytes) { return static_cast<int64_t>(bytes.Length()); }

// What the three kinds of reactor share.
class StreamCall : private engine::Driver::Caller {
 public:
  StreamCall(Call& call, Method method)
      : call_(call),
        method_(method),
        protocol_(Protocol::For(method, call)),
        driver_(call.engine().scheduler(), *this) {}

  // `request` is given if the method has only one.
  void Begin(const grpc::ByteBuffer* request = nullptr) {
    const absl::Status admitted = call_.Admit(method_, kMaxMessageBytes);
    if (!admitted.ok()) return driver_.Fail(admitted);
    if (request == nullptr) return Read(kHeader);
    sends_chunks_ = false;
    received_ = *request;
    Received(true);
  }

 protected:
  void Received(bool ok) {
    const core::StandardFloatMode mode;
    call_.StopWaiting();
    if (!ok) return Ended();
    grpc::ByteBuffer bytes;
    bytes.Swap(&received_);  // The driver may ask for the next message at any time.
    call_.CountReceived(SizeOf(bytes));
    if (slot_ == kHeader) {
      const absl::Status claimed = call_.Claim(SizeOf(bytes), Share::kStream);
      driver_.Start(claimed.ok() ? protocol_->NewJob(bytes) : claimed);
    } else if (const auto chunk = protocol_->Parse(bytes, slot_); chunk.ok()) {
      bytes.Clear();
      driver_.Push(*chunk);
    } else {
      driver_.Fail(chunk.status());
    }
  }

  void Sent(bool ok) {
    const core::StandardFloatMode mode;
    call_.StopWaiting();
    driver_.Written(ok ? absl::OkStatus() : Cancellation());
  }

  // A write into a full socket can outlast the call, and the request's memory should not.
  void Cancel() { driver_.Fail(Cancellation()); }

 private:
  static constexpr int kHeader = -1;

  // A driver never asks its method for a direction that it lacks.
  virtual void Receive(grpc::ByteBuffer& /*bytes*/) {}
  virtual void Send(const grpc::ByteBuffer& /*bytes*/) {}

  // `last` is null if the call has failed.
  virtual void Close(grpc::ByteBuffer* last, const grpc::Status& status) = 0;

  void Ended() {
    if (Cancelled()) return driver_.Fail(Cancellation());
    if (slot_ != kHeader) return driver_.End();
    driver_.Fail(absl::InvalidArgumentError("the stream ended before its header"));
  }

  bool Cancelled() const override { return call_.IsCancelled(); }

  bool SendsChunks() const override { return sends_chunks_; }

  void Read(int slot) override {
    slot_ = slot;
    call_.StartWaiting();
    Receive(received_);
  }

  void Vacate(int slot) override { protocol_->Vacate(slot); }

  bool Widen() override { return call_.Claim(kMaxMessageBytes, Share::kReadAhead).ok(); }

  absl::Status Prepare(engine::Reply piece) override {
    return protocol_->Serialize(std::move(piece), nullptr, prepared_);
  }

  void Write() override {
    reply_.Swap(&prepared_);
    call_.CountSent(SizeOf(reply_));
    call_.StartWaiting();
    Send(reply_);
  }

  void Holds(engine::Holdings holdings) override { call_.Holds(holdings); }

  void Complete(absl::StatusOr<engine::Reply> last, const engine::Execution& execution) override {
    const absl::Status status =
        last.ok() ? protocol_->Serialize(*std::move(last), &execution, reply_) : last.status();
    if (!status.ok()) return Close(nullptr, call_.Conclude(status, execution));
    Close(&reply_, call_.Conclude(status, execution, SizeOf(reply_)));
  }

  Call& call_;
  const Method method_;
  const std::unique_ptr<Protocol> protocol_;
  grpc::ByteBuffer received_;
  grpc::ByteBuffer prepared_;
  grpc::ByteBuffer reply_;
  bool sends_chunks_ = true;
  int slot_ = kHeader;  // What is being read.
  engine::Driver driver_;
};

// For a method whose replies are a stream.
template <typename Reactor>
class Writing : public Reactor, public StreamCall {
 public:
  using StreamCall::StreamCall;

 private:
  void OnWriteDone(bool ok) override { Sent(ok); }
  void OnCancel() override { Cancel(); }
  void OnDone() override { delete this; }

  void Send(const grpc::ByteBuffer& bytes) override { this->StartWrite(&bytes); }

  void Close(grpc::ByteBuffer* last, const grpc::Status& status) override {
    if (last == nullptr) return this->Finish(status);
    this->StartWriteAndFinish(last, {}, status);
  }
};

class BidiCall final : public Writing<BidiReactor> {
 public:
  using Writing::Writing;

 private:
  void OnReadDone(bool ok) override { Received(ok); }
  void Receive(grpc::ByteBuffer& bytes) override { StartRead(&bytes); }
};

class PutCall final : public ReadReactor, public StreamCall {
 public:
  PutCall(Call& call, Method method, grpc::ByteBuffer& response)
      : StreamCall(call, method), response_(response) {}

 private:
  void OnReadDone(bool ok) override { Received(ok); }
  void OnCancel() override { Cancel(); }
  void OnDone() override { delete this; }

  void Receive(grpc::ByteBuffer& bytes) override { StartRead(&bytes); }

  void Close(grpc::ByteBuffer* last, const grpc::Status& status) override {
    if (last != nullptr) response_.Swap(last);
    Finish(status);
  }

  grpc::ByteBuffer& response_;
};

}  // namespace

BidiReactor* StartBidiCall(Call& call, Method method) {
  auto* const reactor = new BidiCall(call, method);
  reactor->Begin();
  return reactor;
}

ReadReactor* StartPutCall(Call& call, Method method, grpc::ByteBuffer& reply) {
  auto* const reactor = new PutCall(call, method, reply);
  reactor->Begin();
  return reactor;
}

WriteReactor* StartGetCall(Call& call, Method method, const grpc::ByteBuffer& request) {
  auto* const reactor = new Writing<WriteReactor>(call, method);
  reactor->Begin(&request);
  return reactor;
}

}  // namespace warpfold::rpc
