#include "tests/client/fake_server.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "warpfold/v1/reduction.grpc.pb.h"

namespace warpfold::test {
namespace {

double SumOfBytes(const std::string& a, const std::string& b) {
  const auto add = [](double sum, char c) { return sum + static_cast<unsigned char>(c); };
  return std::accumulate(b.begin(), b.end(), std::accumulate(a.begin(), a.end(), 0.0, add), add);
}

double SumOfBytes(const v1::ReduceRequest& request) {
  return SumOfBytes(request.a().data(), request.b().data());
}

int64_t SizeOf(const google::protobuf::MessageLite& message) {
  return static_cast<int64_t>(message.ByteSizeLong());
}

}  // namespace

class FakeServer::Service final : public v1::ReductionService::Service {
 public:
  explicit Service(Options options) : options_(std::move(options)) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    int port = 0;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
    builder.RegisterService(this);
    server_ = builder.BuildAndStart();
    if (!server_) throw std::runtime_error("the fake server did not start");
    server_->GetHealthCheckService()->SetServingStatus(options_.serving);
    address_ = "127.0.0.1:" + std::to_string(port);
  }

  ~Service() override {
    Release();
    server_->Shutdown(std::chrono::system_clock::now());
  }

  const std::string& address() const { return address_; }

  void AwaitCalls(int count) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return begun_ >= count; });
  }

  void Release() {
    const std::lock_guard lock(mutex_);
    options_.hold = false;
    changed_.notify_all();
  }

  std::vector<Call> Calls() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return std::ssize(calls_) == begun_; });
    return calls_;
  }

 private:
  grpc::Status Reduce(grpc::ServerContext* context, const v1::ReduceRequest* request,
                      v1::ReduceResponse* response) override {
    const absl::Status status = Begin();
    Answer(*request, SumOfBytes(*request), *response->mutable_results());
    return End(*context, {.method = "Reduce", .largest_message = SizeOf(*request)}, status);
  }

  grpc::Status ReduceBatch(grpc::ServerContext* context, const v1::ReduceBatchRequest* batch,
                           v1::ReduceBatchResponse* response) override {
    const absl::Status status = Begin();
    for (const v1::ReduceRequest& request : batch->requests()) {
      const std::lock_guard lock(mutex_);
      auto& outcome = *response->add_outcomes();
      if (options_.on_batch_request) {
        outcome.set_code(options_.on_batch_request(batch_requests_++).raw_code());
      }
      Answer(request, SumOfBytes(request), *outcome.mutable_results());
    }
    return End(*context,
               {.method = "ReduceBatch",
                .requests = batch->requests_size(),
                .largest_message = SizeOf(*batch)},
               status);
  }

  grpc::Status ReduceStream(grpc::ServerContext* context,
                            grpc::ServerReaderWriter<v1::ReduceStreamResponse,
                                                     v1::ReduceStreamRequest>* stream) override {
    v1::ReduceStreamRequest first;
    v1::ReduceStreamRequest next;
    stream->Read(&first);
    bool more = stream->Read(&next);
    // A call that has been cancelled no longer knows its peer.
    Call call = {.method = "ReduceStream", .peer = context->peer()};
    const absl::Status status = Begin();
    double sum = 0;
    for (; more && status.ok(); more = stream->Read(&next)) {
      sum += SumOfBytes(next.chunk().a(), next.chunk().b());
      call.largest_message = std::max(call.largest_message, SizeOf(next));
      ++call.messages;
    }
    v1::ReduceStreamResponse response;
    Answer(first.header(), sum, *response.mutable_results());
    if (first.header().has_partial()) response.set_state("a state");
    call.complete = status.ok() && stream->Write(response);
    return End(*context, call, status);
  }

  grpc::Status Merge(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<v1::MergeResponse, v1::MergeRequest>* stream) override {
    v1::MergeRequest next;
    while (stream->Read(&next)) {
    }
    const absl::Status status = Begin();
    v1::ReduceRequest sum;
    sum.add_operations(v1::OPERATION_SUM);
    v1::MergeResponse response;
    Answer(sum, 0, *response.mutable_results());
    if (status.ok()) stream->Write(response);
    return End(*context, {.method = "Merge"}, status);
  }

  grpc::Status PutArray(grpc::ServerContext* context,
                        grpc::ServerReader<v1::PutArrayRequest>* stream,
                        v1::PutArrayResponse* response) override {
    v1::PutArrayRequest next;
    stream->Read(&next);
    bool more = stream->Read(&next);
    const absl::Status status = Begin();
    v1::ArrayInfo& array = *response->mutable_array();
    for (; more && status.ok(); more = stream->Read(&next)) {
      array.set_bytes(array.bytes() + std::ssize(next.data()));
    }
    array.set_dtype(v1::DATA_TYPE_U8);
    array.add_shape(array.bytes());
    return End(*context, {.method = "PutArray"}, status);
  }

  grpc::Status PutTable(grpc::ServerContext* context,
                        grpc::ServerReader<v1::PutTableRequest>* stream,
                        v1::PutTableResponse* response) override {
    v1::PutTableRequest next;
    stream->Read(&next);
    bool more = stream->Read(&next);
    const absl::Status status = Begin();
    v1::TableInfo& table = *response->mutable_table();
    for (; more && status.ok(); more = stream->Read(&next)) {
      table.set_bytes(table.bytes() + std::ssize(next.arrow()));
    }
    return End(*context, {.method = "PutTable"}, status);
  }

  grpc::Status QueryTable(grpc::ServerContext* context, const v1::QueryTableRequest* /*request*/,
                          grpc::ServerWriter<v1::QueryTableResponse>* /*stream*/) override {
    return End(*context, {.method = "QueryTable"}, Begin());
  }

  grpc::Status DeleteArray(grpc::ServerContext* context, const v1::DeleteArrayRequest* /*request*/,
                           v1::DeleteArrayResponse* /*response*/) override {
    return End(*context, {.method = "DeleteArray"}, Begin());
  }

  absl::Status Begin() {
    std::unique_lock lock(mutex_);
    absl::Status status = options_.on_call ? options_.on_call(begun_) : absl::OkStatus();
    ++begun_;
    changed_.notify_all();
    changed_.wait(lock, [&] { return !status.ok() || !options_.hold; });
    return status;
  }

  grpc::Status End(const grpc::ServerContext& context, Call call, const absl::Status& status) {
    if (call.peer.empty()) call.peer = context.peer();
    for (const auto& [key, value] : context.client_metadata()) {
      if (key == "user-agent") continue;
      call.metadata.emplace(std::string(key.begin(), key.end()),
                            std::string(value.begin(), value.end()));
    }
    const std::lock_guard lock(mutex_);
    calls_.push_back(std::move(call));
    changed_.notify_all();
    return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
  }

  void Answer(const v1::ReduceRequest& request, double value,
              google::protobuf::RepeatedPtrField<v1::Result>& results) const {
    if (options_.omit_results) return;
    for (const int operation : request.operations()) {
      v1::Result& result = *results.Add();
      result.set_operation(static_cast<v1::Operation>(operation));
      result.set_dtype(v1::DATA_TYPE_F64);
      result.add_float_values(value);
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  Options options_;
  int begun_ = 0;
  int batch_requests_ = 0;
  std::vector<Call> calls_;
  std::string address_;
  std::unique_ptr<grpc::Server> server_;
};

FakeServer::FakeServer(Options options) : service_(std::make_unique<Service>(std::move(options))) {}
FakeServer::~FakeServer() = default;
const std::string& FakeServer::address() const { return service_->address(); }
void FakeServer::AwaitCalls(int count) const { service_->AwaitCalls(count); }
void FakeServer::Release() { service_->Release(); }
std::vector<FakeServer::Call> FakeServer::Calls() const { return service_->Calls(); }

}  // namespace warpfold::test
