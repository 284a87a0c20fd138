// The reducing methods take raw bytes and parse them here. Left to gRPC, a malformed message in a
// stream looks like its end, which would give a wrong answer where the length is open.
//
// No call handles OnCancel. Each always awaits either a read or a write, which a cancellation
// fails, or a lane, which asks first whether the call is cancelled. So each has one way to finish.

#include "server/rpc/service.h"

#include <fmt/format.h>
#include <google/protobuf/arena.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <array>
#include <random>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "server/engine/inline_job.h"
#include "server/engine/stream_job.h"
#include "server/log.h"
#include "server/rpc/codec.h"
#include "server/version.h"
#include "warpfold/v1/reduction.grpc.pb.h"

namespace warpfold::rpc {
namespace {

using google::protobuf::Arena;
using google::protobuf::Message;

// What every call shares.
struct Host {
  engine::Engine& engine;
  std::string instance;

  void Describe(const engine::Execution& execution, v1::Execution& message) const {
    message.set_backend(engine.backend().name);
    message.set_instance(instance);
    message.set_batch_size(execution.batch_size);
    message.set_queue_seconds(execution.queued.count());
    message.set_compute_seconds(execution.computing.count());
  }
};

std::string NewInstanceName() {
  std::random_device entropy;
  return fmt::format("{:016x}", std::uniform_int_distribution<uint64_t>()(entropy));
}

// The status that ends a call. Faults of the server's own are logged.
grpc::Status Conclude(const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  const std::string message(status.message());
  log::Write(absl::IsUnavailable(status) ? log::Level::kError : log::Level::kDebug, message);
  return {static_cast<grpc::StatusCode>(status.code()), message};
}

// Merges the bytes into `message`. Copying a ByteBuffer only counts references.
absl::Status Merge(grpc::ByteBuffer bytes, Message& message) {
  grpc::ProtoBufferReader reader(&bytes);
  if (reader.status().ok() &&
      message.MergeFromBoundedZeroCopyStream(&reader, static_cast<int>(bytes.Length()))) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      fmt::format("the message is not a valid {}", std::string(message.GetTypeName())));
}

absl::Status Serialize(const Message& message, grpc::ByteBuffer& bytes) {
  const size_t size = message.ByteSizeLong();
  if (size > kMaxMessageBytes) {
    return absl::ResourceExhaustedError(
        fmt::format("the reply needs {} bytes; the limit is {}. Ask for less in each call", size,
                    kMaxMessageBytes));
  }
  grpc_slice raw = grpc_slice_malloc(size);
  std::ignore = message.SerializeWithCachedSizesToArray(GRPC_SLICE_START_PTR(raw));
  const grpc::Slice slice(raw, grpc::Slice::STEAL_REF);
  grpc::ByteBuffer(&slice, 1).Swap(&bytes);
  return absl::OkStatus();
}

// How Reduce and ReduceBatch differ.

absl::Status AddRequests(const v1::ReduceRequest& request, engine::InlineJob& job) {
  job.Add(Decode(request));
  return absl::OkStatus();
}

absl::Status AddRequests(const v1::ReduceBatchRequest& batch, engine::InlineJob& job) {
  if (batch.requests_size() > kMaxBatchRequests) {
    return absl::ResourceExhaustedError(fmt::format("the batch has {} requests; the limit is {}",
                                                    batch.requests_size(), kMaxBatchRequests));
  }
  for (const v1::ReduceRequest& request : batch.requests()) job.Add(Decode(request));
  return absl::OkStatus();
}

absl::Status AddOutcomes(std::span<const engine::Outcome> outcomes, v1::ReduceResponse& response) {
  const engine::Outcome& outcome = outcomes.front();
  if (outcome.ok()) Encode(*outcome, *response.mutable_results());
  return outcome.status();
}

absl::Status AddOutcomes(std::span<const engine::Outcome> outcomes,
                         v1::ReduceBatchResponse& response) {
  for (const engine::Outcome& outcome : outcomes) {
    v1::ReduceBatchResponse::Outcome& message = *response.add_outcomes();
    if (outcome.ok()) {
      Encode(*outcome, *message.mutable_results());
    } else {
      message.set_code(static_cast<int>(outcome.status().code()));
      message.set_message(std::string(outcome.status().message()));
    }
  }
  return absl::OkStatus();
}

// A call of Reduce or ReduceBatch. It deletes itself when it finishes. It uses gRPC's default
// reactor, the only kind whose end costs no hop to another thread.
template <typename Request, typename Response>
class UnaryCall final : private engine::InlineJob::Caller {
 public:
  static grpc::ServerUnaryReactor* Start(const Host& host, grpc::CallbackServerContext& context,
                                         const grpc::ByteBuffer& request, grpc::ByteBuffer& reply) {
    grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
    (new UnaryCall(host, context, *reactor, reply))->Accept(request);
    return reactor;
  }

 private:
  UnaryCall(const Host& host, grpc::CallbackServerContext& context,
            grpc::ServerUnaryReactor& reactor, grpc::ByteBuffer& reply)
      : host_(host), context_(context), reactor_(reactor), reply_(reply) {}

  template <typename T>
  T& NewMessage() {
    return *T::default_instance().New(&arena_);
  }

  void Accept(const grpc::ByteBuffer& bytes) {
    auto& request = NewMessage<Request>();
    absl::Status status = Merge(bytes, request);
    if (status.ok()) status = AddRequests(request, job_);
    if (!status.ok()) return Finish(status);
    job_.Start(host_.engine);
  }

  bool Cancelled() const override { return context_.IsCancelled(); }

  void Complete(absl::StatusOr<std::vector<engine::Outcome>> outcomes,
                const engine::Execution& execution) override {
    auto& response = NewMessage<Response>();
    const absl::Status status =
        outcomes.ok() ? AddOutcomes(*outcomes, response) : outcomes.status();
    if (!status.ok()) return Finish(status);
    host_.Describe(execution, *response.mutable_execution());
    Finish(Serialize(response, reply_));
  }

  void Finish(const absl::Status& status) {
    reactor_.Finish(Conclude(status));
    delete this;
  }

  const Host& host_;
  grpc::CallbackServerContext& context_;
  grpc::ServerUnaryReactor& reactor_;
  grpc::ByteBuffer& reply_;
  alignas(std::max_align_t) std::array<char, 2048> first_block_;  // Enough for a small call.
  Arena arena_{first_block_.data(), first_block_.size()};
  engine::InlineJob job_{*this, kMaxMessageBytes};
};

// Parses a message of a stream. Parsing afresh would free the buffers of the chunk that `message`
// held before, so if the bytes begin with a chunk, it merges into that one, emptied.
absl::Status ParsePart(grpc::ByteBuffer& bytes, v1::ReduceStreamRequest& message) {
  constexpr uint8_t kChunkTag = v1::ReduceStreamRequest::kChunkFieldNumber << 3 | 2;
  const void* start = nullptr;
  int size = 0;
  grpc::ProtoBufferReader reader(&bytes);
  const bool is_chunk =
      reader.Next(&start, &size) && size > 0 && *static_cast<const uint8_t*>(start) == kChunkTag;

  std::unique_ptr<v1::Chunk> old(message.release_chunk());
  message.Clear();
  if (is_chunk && old != nullptr) {
    old->Clear();
    message.set_allocated_chunk(old.release());
  }
  return Merge(bytes, message);
}

// A call of ReduceStream.
class StreamCall final : public grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>,
                         private engine::StreamJob::Caller {
 public:
  StreamCall(const Host& host, grpc::CallbackServerContext& context)
      : host_(host), context_(context), job_(host.engine, *this) {
    StartRead(&received_);
  }

 private:
  void OnReadDone(bool ok) override {
    if (!ok) return OnEnd();
    v1::ReduceStreamRequest& message = *reading_;
    const absl::Status parsed = ParsePart(received_, message);
    received_.Clear();
    if (!parsed.ok()) return job_.Fail(parsed);

    if (&message == &header_) {
      if (!message.has_header()) return Refuse("the stream's first message must be a header");
      job_.Start(Decode(message.header()));
    } else if (message.has_chunk()) {
      job_.Push(Decode(message.chunk()));
    } else {
      Refuse(message.has_header() ? "the stream has a second header"
                                  : "a message of the stream has neither a header nor a chunk");
    }
  }

  void OnEnd() {
    if (Cancelled()) return job_.Fail(absl::CancelledError("the call was cancelled"));
    if (reading_ == &header_) return Refuse("the stream ended before its header");
    job_.End();
  }

  void OnWriteDone(bool ok) override {
    job_.Written(ok ? absl::OkStatus() : absl::CancelledError("the call was cancelled"));
  }

  void OnDone() override { delete this; }

  void Refuse(const char* why) { job_.Fail(absl::InvalidArgumentError(why)); }

  bool Cancelled() const override { return context_.IsCancelled(); }

  void Read(int slot) override {
    reading_ = &window_[slot];
    StartRead(&received_);
  }

  absl::Status Prepare(std::span<const engine::Result> piece) override {
    v1::ReduceStreamResponse response;
    Encode(piece, *response.mutable_results());
    return Serialize(response, prepared_);
  }

  void Write() override {
    reply_.Swap(&prepared_);
    StartWrite(&reply_);
  }

  void Complete(engine::Outcome outcome, const engine::Execution& execution) override {
    if (!outcome.ok()) return Finish(Conclude(outcome.status()));
    v1::ReduceStreamResponse response;
    Encode(*outcome, *response.mutable_results());
    host_.Describe(execution, *response.mutable_execution());
    const absl::Status status = Serialize(response, reply_);
    if (!status.ok()) return Finish(Conclude(status));
    StartWriteAndFinish(&reply_, {}, grpc::Status::OK);
  }

  const Host& host_;
  grpc::CallbackServerContext& context_;
  grpc::ByteBuffer received_;
  grpc::ByteBuffer prepared_;
  grpc::ByteBuffer reply_;
  v1::ReduceStreamRequest header_;  // It holds the data of any inline input.
  std::array<v1::ReduceStreamRequest, engine::StreamJob::kWindow> window_;
  v1::ReduceStreamRequest* reading_ = &header_;
  engine::StreamJob job_;
};

using Generated = v1::ReductionService;

class Service final
    : public Generated::WithRawCallbackMethod_Reduce<Generated::WithRawCallbackMethod_ReduceBatch<
          Generated::WithRawCallbackMethod_ReduceStream<
              Generated::WithCallbackMethod_GetServerInfo<Generated::Service>>>> {
 public:
  explicit Service(engine::Engine& engine) : host_{engine, NewInstanceName()} {}

  grpc::ServerUnaryReactor* Reduce(grpc::CallbackServerContext* context,
                                   const grpc::ByteBuffer* request,
                                   grpc::ByteBuffer* reply) override {
    return UnaryCall<v1::ReduceRequest, v1::ReduceResponse>::Start(host_, *context, *request,
                                                                   *reply);
  }

  grpc::ServerUnaryReactor* ReduceBatch(grpc::CallbackServerContext* context,
                                        const grpc::ByteBuffer* request,
                                        grpc::ByteBuffer* reply) override {
    return UnaryCall<v1::ReduceBatchRequest, v1::ReduceBatchResponse>::Start(host_, *context,
                                                                             *request, *reply);
  }

  grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>* ReduceStream(
      grpc::CallbackServerContext* context) override {
    return new StreamCall(host_, *context);
  }

  grpc::ServerUnaryReactor* GetServerInfo(grpc::CallbackServerContext* context,
                                          const v1::GetServerInfoRequest* /*request*/,
                                          v1::GetServerInfoResponse* info) override {
    const core::BackendInfo& backend = host_.engine.backend();
    info->set_version(kVersion);
    info->set_instance(host_.instance);
    info->set_backend(backend.name);
    info->set_device(backend.device);
    info->set_device_memory_bytes(backend.memory_bytes);
    for (const core::OpInfo& row : core::kOps) info->add_operations(Encode(row.op));

    v1::Limits& limits = *info->mutable_limits();
    limits.set_max_message_bytes(kMaxMessageBytes);
    limits.set_max_batch_requests(kMaxBatchRequests);
    limits.set_max_rank(engine::kMaxRank);
    limits.set_streams(host_.engine.lanes());
    limits.set_pinned_bytes(host_.engine.lanes() * backend.pinned_bytes_per_lane);
    limits.set_memory_bytes(host_.engine.budget().limit());

    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(grpc::Status::OK);
    return reactor;
  }

 private:
  const Host host_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewService(engine::Engine& engine) {
  return std::make_unique<Service>(engine);
}

}  // namespace warpfold::rpc
