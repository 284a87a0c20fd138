#include "tests/server/rpc/service_fixture.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include <cmath>

#include "client/src/connect_errno.h"
#include "grpc/health/v1/health.pb.h"
#include "server/engine/calls/driver.h"

namespace warpfold::test {
namespace {

template <typename Response>
Reply ReplyOf(const grpc::Status& status, const Response& response) {
  return {status, response.results(), response.execution(), response.state(), response.stored()};
}

template <typename Stream, typename Message>
void SendAll(Stream& stream, const std::vector<Message>& parts) {
  for (const Message& part : parts) {
    if (!stream.Write(part)) break;
  }
  stream.WritesDone();
}

template <typename Message, typename Response>
Reply Converse(grpc::ClientReaderWriter<Message, Response>& stream,
               const std::vector<Message>& parts) {
  SendAll(stream, parts);
  Response joined;
  for (Response response; stream.Read(&response);) {
    response.mutable_state()->insert(0, joined.state());
    joined.MergeFrom(response);
  }
  return ReplyOf(stream.Finish(), joined);
}

}  // namespace

v1::ReduceRequest SumOf(const std::vector<double>& values) {
  v1::ReduceRequest request = Request("operations: OPERATION_SUM a { dtype: DATA_TYPE_F64 }");
  request.mutable_a()->set_data(Pack(values));
  return request;
}

v1::ReduceStreamRequest Header(const v1::ReduceRequest& request) {
  v1::ReduceStreamRequest part;
  *part.mutable_header() = request;
  return part;
}

v1::ReduceStreamRequest Chunk(const std::string& a, const std::string& b) {
  v1::ReduceStreamRequest part;
  part.mutable_chunk()->set_a(a);
  part.mutable_chunk()->set_b(b);
  return part;
}

v1::ReduceStreamRequest KeysChunk(const std::string& keys, const std::string& a) {
  v1::ReduceStreamRequest part = Chunk(a);
  part.mutable_chunk()->set_keys(keys);
  return part;
}

v1::ReduceStreamRequest OffsetsChunk(const std::string& offsets) {
  v1::ReduceStreamRequest part;
  part.mutable_chunk()->set_offsets(offsets);
  return part;
}

v1::PutArrayRequest PutHeader(const std::string& text) {
  return Parse<v1::PutArrayRequest>("header {" + text + "}");
}

v1::PutArrayRequest PutData(const std::string& bytes) {
  v1::PutArrayRequest part;
  part.set_data(bytes);
  return part;
}

v1::ReduceStreamRequest SumHeader() {
  return Header(Request("operations: OPERATION_SUM a { dtype: DATA_TYPE_F64 streamed {} }"));
}

v1::ReduceRequest Sparse(int64_t groups, const std::string& operations) {
  return Request("operations: [" + operations + "] a { dtype: DATA_TYPE_U8 data: '\\7' } " +
                 "grouping { keys { keys { ints { values: 0 } } groups: " + std::to_string(groups) +
                 " } }");
}

v1::ReduceStreamRequest StreamedBytes(const std::string& grouping) {
  return Header(
      Request("operations: OPERATION_SUM a { dtype: DATA_TYPE_U8 streamed {} } grouping {" +
              grouping + "}"));
}

v1::ReduceStreamRequest HugeResults() {
  std::string operations = "OPERATION_COUNT";
  for (int i = 1; i < 100; ++i) operations += ", OPERATION_COUNT";
  return Header(Sparse(1'000'000, operations));
}

OpenStream::OpenStream(v1::ReductionService::Stub& stub, const Parts& parts)
    : call(stub.ReduceStream(&context)) {
  for (const v1::ReduceStreamRequest& part : parts) call->Write(part);
}

grpc::Status OpenStream::Finish() const {
  for (v1::ReduceStreamResponse response; call->Read(&response);) response.Clear();
  return call->Finish();
}

double Reply::value() const {
  EXPECT_TRUE(status.ok()) << status.error_message();
  return results.empty() || results[0].float_values().empty() ? NAN : results[0].float_values(0);
}

::testing::AssertionResult SameResults(const Reply& reply, const Reply& wanted) {
  const auto joined = [](const Reply& from) {
    v1::ReduceResponse response;
    *response.mutable_results() = from.results;
    return response;
  };
  if (reply.status.ok() && wanted.status.ok() && !wanted.results.empty() &&
      joined(reply).SerializeAsString() == joined(wanted).SerializeAsString()) {
    return ::testing::AssertionSuccess();
  }
  const auto text = [&](const Reply& from) {
    return from.status.error_message() + joined(from).ShortDebugString().substr(0, 1000);
  };
  return ::testing::AssertionFailure() << "wanted " << text(wanted) << "\nbut got " << text(reply);
}

::testing::AssertionResult Failed(const grpc::Status& status, grpc::StatusCode code,
                                  const std::string& cause) {
  if (status.error_code() == code && status.error_message().find(cause) != std::string::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure()
         << "wanted code " << code << " and '" << cause << "', but got code " << status.error_code()
         << " and '" << status.error_message() << "'";
}

Caller::Caller(const std::string& address, const CallerOptions& options)
    : authorization_(options.authorization) {
  internal::ProtectConnectErrno();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  channel_ = grpc::CreateCustomChannel(address, options.credentials, arguments);
  stub_ = v1::ReductionService::NewStub(channel_);
}

void Caller::Authorize(grpc::ClientContext& context) const {
  if (!authorization_.empty()) context.AddMetadata("authorization", authorization_);
}

grpc::Status Caller::PutTable(const std::string& header, const std::string& rows) const {
  auto part = Parse<v1::PutTableRequest>("header {" + header + "}");
  std::vector<std::string> messages = {part.SerializeAsString()};
  part.set_arrow(rows);
  if (!rows.empty()) messages.push_back(part.SerializeAsString());
  return Raw("/warpfold.v1.ReductionService/PutTable", messages);
}

grpc::Status Caller::GetTable(const std::string& request) const {
  return Raw("/warpfold.v1.ReductionService/GetTable",
             {Parse<v1::GetTableRequest>(request).SerializeAsString()});
}

grpc::Status Caller::Query(const std::string& request) const {
  return Raw("/warpfold.v1.ReductionService/QueryTable",
             {Parse<v1::QueryTableRequest>(request).SerializeAsString()});
}

grpc::Status Caller::Info(v1::GetServerInfoResponse& info) const {
  grpc::ClientContext context;
  Authorize(context);
  return stub_->GetServerInfo(&context, {}, &info);
}

bool Caller::Healthy() const {
  using grpc::health::v1::HealthCheckResponse;
  std::string bytes;
  HealthCheckResponse response;
  return Raw("/grpc.health.v1.Health/Check", {""}, &bytes).ok() &&
         response.ParseFromString(bytes) && response.status() == HealthCheckResponse::SERVING;
}

Reply Caller::Reduce(const v1::ReduceRequest& request) const {
  grpc::ClientContext context;
  Authorize(context);
  v1::ReduceResponse response;
  const grpc::Status status = stub_->Reduce(&context, request, &response);
  return ReplyOf(status, response);
}

Reply Caller::Stream(const Parts& parts) const {
  grpc::ClientContext context;
  Authorize(context);
  return Converse(*stub_->ReduceStream(&context), parts);
}

Reply Caller::Merge(const std::string& header, const std::vector<std::string>& states) const {
  std::vector<v1::MergeRequest> parts = {Parse<v1::MergeRequest>("header {" + header + "}")};
  for (const std::string& bytes : states) parts.emplace_back().set_states(bytes);
  grpc::ClientContext context;
  Authorize(context);
  return Converse(*stub_->Merge(&context), parts);
}

ArrayReply Caller::Put(const Puts& parts) const {
  grpc::ClientContext context;
  Authorize(context);
  v1::PutArrayResponse response;
  const auto stream = stub_->PutArray(&context, &response);
  SendAll(*stream, parts);
  return {stream->Finish(), response.array(), response.instance()};
}

ArrayReply Caller::Get(const std::string& name, bool info_only) const {
  grpc::ClientContext context;
  Authorize(context);
  v1::GetArrayRequest request;
  request.set_name(name);
  request.set_info_only(info_only);
  const auto stream = stub_->GetArray(&context, request);
  v1::GetArrayResponse first;
  std::string data = stream->Read(&first) ? first.data() : "";
  for (v1::GetArrayResponse response; stream->Read(&response);) data += response.data();
  return {stream->Finish(), first.array(), first.instance(), data};
}

grpc::Status Caller::List(const std::string& request, v1::ListArraysResponse& page) const {
  grpc::ClientContext context;
  Authorize(context);
  return stub_->ListArrays(&context, Parse<v1::ListArraysRequest>(request), &page);
}

grpc::Status Caller::Delete(const std::string& name) const {
  grpc::ClientContext context;
  Authorize(context);
  v1::DeleteArrayRequest request;
  request.set_name(name);
  v1::DeleteArrayResponse response;
  return stub_->DeleteArray(&context, request, &response);
}

std::vector<Reply> Caller::Batch(const std::vector<v1::ReduceRequest>& requests) const {
  v1::ReduceBatchRequest batch;
  for (const v1::ReduceRequest& request : requests) *batch.add_requests() = request;
  grpc::ClientContext context;
  Authorize(context);
  v1::ReduceBatchResponse response;
  const grpc::Status status = stub_->ReduceBatch(&context, batch, &response);
  if (!status.ok()) return {{.status = status}};
  std::vector<Reply> replies;
  for (const auto& outcome : response.outcomes()) {
    replies.push_back({{static_cast<grpc::StatusCode>(outcome.code()), outcome.message()},
                       outcome.results(),
                       response.execution(),
                       outcome.state(),
                       outcome.stored()});
  }
  return replies;
}

grpc::Status Caller::Raw(const std::string& method, const std::vector<std::string>& messages,
                         std::string* responses) const {
  grpc::CompletionQueue queue;
  void* tag = nullptr;
  const auto await = [&] {
    bool ok = false;
    return queue.Next(&tag, &ok) && ok;
  };
  grpc::ClientContext context;
  Authorize(context);
  const auto call = grpc::GenericStub(channel_).PrepareCall(&context, method, &queue);
  call->StartCall(tag);
  await();
  for (const std::string& message : messages) {
    const grpc::Slice slice(message);
    call->Write(grpc::ByteBuffer(&slice, 1), tag);
    if (!await()) break;
  }
  call->WritesDone(tag);
  await();
  while (true) {
    grpc::ByteBuffer response;
    call->Read(&response, tag);
    grpc::Slice slice;
    if (!await() || !response.DumpToSingleSlice(&slice).ok()) break;
    if (responses != nullptr) responses->append(slice.begin(), slice.end());
  }
  grpc::Status status;
  call->Finish(&status, tag);
  await();
  return status;
}

void ServiceTest::SetUp() {
  BackendTest::SetUp();
  if (IsSkipped() || HasFatalFailure()) return;
  gate_ = std::make_unique<GatedBackend>(backend());
  Start(engine::Driver::kWindow + 1);
}

void ServiceTest::TearDown() {
  if (caller_ == nullptr) return;
  gate_->Open();
  EXPECT_EQ(caller_->Reduce(SumOf({1, 2, 3})).value(), 6);
  EXPECT_EQ(budget().used(), 0);
  server_->AwaitIdle();
}

void ServiceTest::Start(int workers, int64_t memory_bytes) {
  StartWith({.engine = {.workers = workers, .memory_bytes = memory_bytes}});
}

void ServiceTest::StartWith(const rpc::ServerOptions& options) {
  caller_.reset();
  server_ = std::make_unique<TestServer>(*gate_, options);
  caller_ = std::make_unique<Caller>(server_->address());
}

void ServiceTest::Stop() {
  caller_.reset();
  server_.reset();
}

std::future<Reply> ServiceTest::Send(const v1::ReduceRequest& request) {
  return std::async(std::launch::async, [other = Caller(server().address()), request] {
    return other.Reduce(request);
  });
}

std::future<Reply> ServiceTest::OccupyTheOnlyWorker(rpc::ServerOptions options) {
  options.engine.workers = 1;
  StartWith(options);
  gate().Close();
  std::future<Reply> reply = Send(SumOf({1}));
  gate().AwaitHeld(1);
  return reply;
}

}  // namespace warpfold::test
