// The service's methods, and its unary calls. Those do not handle OnCancel: a worker asks whether
// the call is cancelled before it runs, so each has one way to finish.

#include "server/rpc/service.h"

#include <google/protobuf/arena.h>

#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "kernels/types/float_mode.h"
#include "kernels/types/status_macros.h"
#include "server/engine/calls/batch_job.h"
#include "server/engine/calls/driver.h"
#include "server/rpc/calls.h"
#include "server/rpc/codec.h"
#include "server/rpc/fields.h"
#include "server/rpc/raw_message.h"
#include "server/rpc/stream_call.h"
#include "server/rpc/table_codec.h"
#include "server/rpc/wire.h"
#include "server/version.h"
#include "warpfold/v1/reduction.grpc.pb.h"

namespace warpfold::rpc {
namespace {

using google::protobuf::Arena;

constexpr size_t kArraysInPage = 1000;
constexpr int kFewRequests = 8;

// How Reduce and ReduceBatch differ.

absl::StatusOr<engine::Request> DecodeAndNote(Call& call, const v1::ReduceRequest& message) {
  absl::StatusOr<engine::Request> request = Decode(message, call.limits().request);
  if (request.ok()) call.touched().Note(call.engine().store(), *request);
  return request;
}

absl::Status AddRequests(const grpc::ByteBuffer& bytes, Call& call, Arena& /*arena*/,
                         v1::ReduceRequest& request, engine::BatchJob& job) {
  WARPFOLD_RETURN_IF_ERROR(Merge(bytes, request));
  job.Append(DecodeAndNote(call, request));
  return absl::OkStatus();
}

// `entries` is as FindRepeats() gives it. A request that repeats the last with new data is neither
// parsed nor planned.
absl::Status AppendAll(const grpc::ByteBuffer& bytes, std::span<const BatchEntry> entries,
                       Call& call, v1::ReduceBatchRequest& batch, engine::BatchJob& job) {
  if (entries.empty()) WARPFOLD_RETURN_IF_ERROR(Merge(bytes, batch));
  job.Reserve(entries.size() + batch.requests_size());
  const auto add = [&](const v1::ReduceRequest& request) {
    const absl::Status known = CheckFields(request);
    job.Append(known.ok() ? DecodeAndNote(call, request) : known);
  };
  for (const v1::ReduceRequest& request : batch.requests()) add(request);

  bool has_data = false;  // A later field of the oneof may have taken its place.
  for (const BatchEntry& entry : entries) {
    if (has_data && entry.new_data && job.Repeat(*entry.new_data)) continue;
    v1::ReduceRequest& request = *batch.add_requests();
    WARPFOLD_RETURN_IF_ERROR(Merge(entry.request, request));
    has_data = request.a().has_data();
    add(request);
  }
  return absl::OkStatus();
}

// A worker parses and plans all but the shortest batches, once their memory is leased.
absl::Status AddRequests(const grpc::ByteBuffer& bytes, Call& call, Arena& arena,
                         v1::ReduceBatchRequest& batch, engine::BatchJob& job) {
  const int most = call.limits().max_batch_requests;
  std::vector<BatchEntry> entries =
      FindRepeats(Arena::Create<RawMessage>(&arena, bytes)->payload(), most);
  int64_t count = std::ssize(entries);
  int64_t distinct =
      std::ranges::count_if(entries, [](const BatchEntry& entry) { return !entry.new_data; });
  if (entries.empty()) {
    WARPFOLD_ASSIGN_OR_RETURN(count, CountRequests(bytes, most));
    distinct = count;
  }
  if (count <= kFewRequests) return AppendAll(bytes, entries, call, batch, job);
  return job.AppendLater(count, distinct, [&, bytes, entries = std::move(entries)] {
    return AppendAll(bytes, entries, call, batch, job);
  });
}

absl::Status AddReplies(Call& /*call*/, std::span<absl::StatusOr<engine::Reply>> replies,
                        v1::ReduceResponse& response) {
  absl::StatusOr<engine::Reply>& reply = replies.front();
  if (!reply.ok()) return reply.status();
  Encode(*std::move(reply), response);
  return absl::OkStatus();
}

absl::Status AddReplies(Call& call, std::span<absl::StatusOr<engine::Reply>> replies,
                        v1::ReduceBatchResponse& response) {
  for (absl::StatusOr<engine::Reply>& reply : replies) {
    v1::ReduceBatchResponse::Outcome& message = *response.add_outcomes();
    if (reply.ok()) {
      Encode(*std::move(reply), message);
    } else {
      const absl::Status status = call.MakeRoom(reply.status());
      call.touched().CountFailedRequest();
      message.set_code(static_cast<int>(status.code()));
      message.set_message(std::string(status.message()));
    }
  }
  return absl::OkStatus();
}

// A call of Reduce or ReduceBatch. It deletes itself when it finishes. It uses gRPC's default
// reactor, the only kind whose end costs no hop to another thread.
template <Method kMethod, typename Request, typename Response>
class UnaryCall final : private engine::Driver::Caller {
 public:
  static grpc::ServerUnaryReactor* Start(Call& call, const grpc::ByteBuffer& request,
                                         grpc::ByteBuffer& reply) {
    grpc::ServerUnaryReactor* reactor = call.DefaultReactor();
    (new UnaryCall(call, *reactor, reply))->Accept(request);
    return reactor;
  }

 private:
  UnaryCall(Call& call, grpc::ServerUnaryReactor& reactor, grpc::ByteBuffer& reply)
      : call_(call), reactor_(reactor), reply_(reply) {}

  template <typename T>
  T& NewMessage() {
    return *T::default_instance().New(&arena_);
  }

  void Accept(const grpc::ByteBuffer& bytes) {
    const core::StandardFloatMode mode;
    driver_.Start(NewJob(bytes));
  }

  absl::StatusOr<std::unique_ptr<engine::Job>> NewJob(const grpc::ByteBuffer& bytes) {
    WARPFOLD_RETURN_IF_ERROR(call_.AdmitUnary(kMethod, bytes));
    auto job = std::make_unique<engine::BatchJob>(call_.engine(), kMaxMessageBytes);
    WARPFOLD_RETURN_IF_ERROR(AddRequests(bytes, call_, arena_, NewMessage<Request>(), *job));
    return job;
  }

  bool Cancelled() const override { return call_.IsCancelled(); }

  void Complete(absl::StatusOr<engine::Reply> all, const engine::Execution& execution) override {
    auto& response = NewMessage<Response>();
    const absl::Status status = all.ok() ? AddReplies(call_, all->batch, response) : all.status();
    if (!status.ok()) return Finish(status, execution);
    Encode(call_.engine(), execution, *response.mutable_execution());
    Finish(Serialize(response, reply_), execution);
  }

  void Finish(const absl::Status& status, const engine::Execution& execution) {
    reactor_.Finish(call_.Conclude(status, execution, static_cast<int64_t>(reply_.Length())));
    delete this;
  }

  Call& call_;
  grpc::ServerUnaryReactor& reactor_;
  grpc::ByteBuffer& reply_;
  alignas(std::max_align_t) std::array<char, 2048> first_block_;  // Enough for a small call.
  Arena arena_{first_block_.data(), first_block_.size()};
  engine::Driver driver_{call_.engine().scheduler(), *this};
};

// How ListArrays and DeleteArray differ.

absl::Status Answer(engine::ArrayStore& store, const v1::ListArraysRequest& request,
                    v1::ListArraysResponse& response) {
  const auto page = store.List(request.prefix(), request.page_token(), kArraysInPage);
  for (const engine::ArrayInfo& info : page.arrays) Encode(info, *response.add_arrays());
  for (const engine::TableInfo& info : page.tables) Encode(info, *response.add_tables());
  if (page.more) response.set_next_page_token(page.last);
  response.set_used_bytes(store.used_bytes());
  return absl::OkStatus();
}

absl::Status Answer(engine::ArrayStore& store, const v1::DeleteArrayRequest& request,
                    v1::DeleteArrayResponse& /*response*/) {
  return store.Delete(request.name());
}

// Calls a function on a worker's thread, with no wait behind slow tasks.
class BriefJob final : public engine::Job {
 public:
  explicit BriefJob(std::function<absl::Status()> function) : function_(std::move(function)) {}

  absl::StatusOr<Need> Next() override {
    if (done_) return engine::Reply();
    if (std::exchange(begun_, true)) return Wait{};
    return engine::Task{.pace = engine::Pace::kQuick};
  }

  absl::Status Done(int /*id*/, absl::Status status) override {
    done_ = true;
    return status.ok() ? function_() : status;
  }

 private:
  const std::function<absl::Status()> function_;
  bool begun_ = false;
  bool done_ = false;
};

// A call of ListArrays or DeleteArray. Either may free an array, which may wait for the device, so
// a worker's thread answers. It deletes itself when it finishes.
template <Method kMethod, typename Request, typename Response>
class StoreCall final : private engine::Driver::Caller {
 public:
  static grpc::ServerUnaryReactor* Start(Call& call, const grpc::ByteBuffer& request,
                                         grpc::ByteBuffer& reply) {
    grpc::ServerUnaryReactor* reactor = call.DefaultReactor();
    (new StoreCall(call, *reactor, reply))->Accept(request);
    return reactor;
  }

 private:
  StoreCall(Call& call, grpc::ServerUnaryReactor& reactor, grpc::ByteBuffer& reply)
      : call_(call), reactor_(reactor), reply_(reply) {}

  void Accept(const grpc::ByteBuffer& bytes) {
    absl::Status status = call_.AdmitUnary(kMethod, bytes);
    if (status.ok()) status = Merge(bytes, request_);
    if (!status.ok()) return driver_.Fail(status);
    if constexpr (kMethod == Method::kDeleteArray)
      call_.touched().Write(call_.engine().store(), request_.name());
    driver_.Start(std::make_unique<BriefJob>([this] { return Reply(); }));
  }

  bool Cancelled() const override { return call_.IsCancelled(); }

  void Complete(absl::StatusOr<engine::Reply> done,
                const engine::Execution& /*execution*/) override {
    reactor_.Finish(call_.Conclude(done.status(), {}, static_cast<int64_t>(reply_.Length())));
    delete this;
  }

  absl::Status Reply() {
    Response response;
    WARPFOLD_RETURN_IF_ERROR(Answer(call_.engine().store(), request_, response));
    response.set_instance(call_.engine().instance());
    return Serialize(response, reply_);
  }

  Call& call_;
  grpc::ServerUnaryReactor& reactor_;
  grpc::ByteBuffer& reply_;
  Request request_;
  engine::Driver driver_{call_.engine().scheduler(), *this};
};

using Generated = v1::ReductionService;
using WithReductions = Generated::WithRawCallbackMethod_Reduce<
    Generated::WithRawCallbackMethod_ReduceBatch<Generated::WithRawCallbackMethod_ReduceStream<
        Generated::WithRawCallbackMethod_Merge<Generated::Service>>>>;
using WithArrays = Generated::WithRawCallbackMethod_PutArray<
    Generated::WithRawCallbackMethod_GetArray<Generated::WithRawCallbackMethod_ListArrays<
        Generated::WithRawCallbackMethod_DeleteArray<WithReductions>>>>;
using WithTables =
    Generated::WithRawCallbackMethod_PutTable<Generated::WithRawCallbackMethod_GetTable<
        Generated::WithRawCallbackMethod_QueryTable<WithArrays>>>;

class Service final : public Generated::WithCallbackMethod_GetServerInfo<WithTables> {
 public:
  grpc::ServerUnaryReactor* Reduce(grpc::CallbackServerContext* context,
                                   const grpc::ByteBuffer* request,
                                   grpc::ByteBuffer* reply) override {
    return UnaryCall<Method::kReduce, v1::ReduceRequest, v1::ReduceResponse>::Start(
        Call::Of(context), *request, *reply);
  }

  grpc::ServerUnaryReactor* ReduceBatch(grpc::CallbackServerContext* context,
                                        const grpc::ByteBuffer* request,
                                        grpc::ByteBuffer* reply) override {
    return UnaryCall<Method::kReduceBatch, v1::ReduceBatchRequest, v1::ReduceBatchResponse>::Start(
        Call::Of(context), *request, *reply);
  }

  BidiReactor* ReduceStream(grpc::CallbackServerContext* context) override {
    return StartBidiCall(Call::Of(context), Method::kReduceStream);
  }

  BidiReactor* Merge(grpc::CallbackServerContext* context) override {
    return StartBidiCall(Call::Of(context), Method::kMerge);
  }

  ReadReactor* PutArray(grpc::CallbackServerContext* context, grpc::ByteBuffer* reply) override {
    return StartPutCall(Call::Of(context), Method::kPutArray, *reply);
  }

  WriteReactor* GetArray(grpc::CallbackServerContext* context,
                         const grpc::ByteBuffer* request) override {
    return StartGetCall(Call::Of(context), Method::kGetArray, *request);
  }

  ReadReactor* PutTable(grpc::CallbackServerContext* context, grpc::ByteBuffer* reply) override {
    return StartPutCall(Call::Of(context), Method::kPutTable, *reply);
  }

  WriteReactor* GetTable(grpc::CallbackServerContext* context,
                         const grpc::ByteBuffer* request) override {
    return StartGetCall(Call::Of(context), Method::kGetTable, *request);
  }

  WriteReactor* QueryTable(grpc::CallbackServerContext* context,
                           const grpc::ByteBuffer* request) override {
    return StartGetCall(Call::Of(context), Method::kQueryTable, *request);
  }

  grpc::ServerUnaryReactor* ListArrays(grpc::CallbackServerContext* context,
                                       const grpc::ByteBuffer* request,
                                       grpc::ByteBuffer* reply) override {
    return StoreCall<Method::kListArrays, v1::ListArraysRequest, v1::ListArraysResponse>::Start(
        Call::Of(context), *request, *reply);
  }

  grpc::ServerUnaryReactor* DeleteArray(grpc::CallbackServerContext* context,
                                        const grpc::ByteBuffer* request,
                                        grpc::ByteBuffer* reply) override {
    return StoreCall<Method::kDeleteArray, v1::DeleteArrayRequest, v1::DeleteArrayResponse>::Start(
        Call::Of(context), *request, *reply);
  }

  grpc::ServerUnaryReactor* GetServerInfo(grpc::CallbackServerContext* context,
                                          const v1::GetServerInfoRequest* /*request*/,
                                          v1::GetServerInfoResponse* info) override {
    Call& call = Call::Of(context);
    const absl::Status status = call.Admit(Method::kGetServerInfo, 0);
    if (status.ok()) Describe(call, info);
    grpc::ServerUnaryReactor* reactor = call.DefaultReactor();
    reactor->Finish(call.Conclude(status));
    return reactor;
  }

 private:
  static void Describe(const Call& call, v1::GetServerInfoResponse* info) {
    const core::BackendInfo& backend = call.engine().backend();
    info->set_version(kVersion);
    info->set_instance(call.engine().instance());
    info->set_backend(backend.name);
    info->set_device(backend.device);
    info->set_device_memory_bytes(backend.memory_bytes);
    for (const core::OpInfo& row : core::kOps) info->add_operations(Encode(row.op));
    info->set_reads_files(!call.engine().data_roots().empty());

    v1::Limits& limits = *info->mutable_limits();
    limits.set_max_message_bytes(kMaxMessageBytes);
    limits.set_max_batch_requests(call.limits().max_batch_requests);
    limits.set_max_rank(call.limits().request.max_rank);
    limits.set_streams(call.engine().scheduler().workers());
    limits.set_pinned_bytes(call.engine().scheduler().workers() * backend.pinned_bytes_per_worker);
    limits.set_memory_bytes(call.engine().budget().limit());
    limits.set_max_queued_requests(call.limits().max_queued_requests);
    limits.set_max_calls(call.limits().max_calls);
    limits.set_max_bytes_in_flight(call.limits().max_bytes_in_flight);
    limits.set_max_groups(call.limits().request.max_groups);
    limits.set_idle_seconds(std::chrono::duration<double>(call.limits().idle).count());
    limits.set_store_bytes(call.engine().store().limit_bytes());
    limits.set_max_arrays(call.engine().store().options().max_arrays);
  }
};

}  // namespace

std::unique_ptr<grpc::Service> NewService() { return std::make_unique<Service>(); }

}  // namespace warpfold::rpc
