// Builders of requests, and a fixture that sends them through generated stubs to a real server.

#ifndef WARPFOLD_TESTS_SERVER_RPC_SERVICE_FIXTURE_H_
#define WARPFOLD_TESTS_SERVER_RPC_SERVICE_FIXTURE_H_

#include <google/protobuf/text_format.h>
#include <grpcpp/channel.h>
#include <grpcpp/security/credentials.h>
#include <gtest/gtest.h>

#include <future>
#include <memory>
#include <string>
#include <vector>

#include "tests/server/gated_backend.h"
#include "tests/server/test_server.h"
#include "tests/support/backends.h"
#include "warpfold/v1/reduction.grpc.pb.h"

namespace warpfold::test {

using Parts = std::vector<v1::ReduceStreamRequest>;
using Puts = std::vector<v1::PutArrayRequest>;

// From Protobuf's text format.
template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

inline v1::ReduceRequest Request(const std::string& text) { return Parse<v1::ReduceRequest>(text); }

v1::ReduceRequest SumOf(const std::vector<double>& values);
v1::ReduceStreamRequest Header(const v1::ReduceRequest& request);
v1::ReduceStreamRequest Chunk(const std::string& a, const std::string& b = "");
v1::ReduceStreamRequest KeysChunk(const std::string& keys, const std::string& a = "");
v1::ReduceStreamRequest OffsetsChunk(const std::string& offsets);

v1::PutArrayRequest PutHeader(const std::string& text);
v1::PutArrayRequest PutData(const std::string& bytes);

// The header of a sum of any number of f64.
v1::ReduceStreamRequest SumHeader();

// A count by keys, in which the first group holds 7 and the others nothing.
v1::ReduceRequest Sparse(int64_t groups, const std::string& operations = "OPERATION_COUNT");

// The header of a sum of any number of bytes.
v1::ReduceStreamRequest StreamedBytes(const std::string& grouping);

// A header whose results take 800 MB, which no buffer on the way holds.
v1::ReduceStreamRequest HugeResults();

template <typename T>
std::string Pack(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

// The end of one request, however it was sent.
struct Reply {
  grpc::Status status;
  google::protobuf::RepeatedPtrField<v1::Result> results;
  v1::Execution execution;
  std::string state;
  google::protobuf::RepeatedPtrField<v1::Stored> stored;

  // The first result's value. It fails the test if the request failed.
  double value() const;
};

// The end of a put or a get.
struct ArrayReply {
  grpc::Status status;
  v1::ArrayInfo array;
  std::string instance;
  std::string data;
};

// Whether the reply is OK, and has the very results of `wanted`, which is too.
::testing::AssertionResult SameResults(const Reply& reply, const Reply& wanted);

::testing::AssertionResult Failed(const grpc::Status& status, grpc::StatusCode code,
                                  const std::string& cause);

// A call of ReduceStream that a test drives step by step. It is cancelled if it is left open.
struct OpenStream {
  OpenStream(v1::ReductionService::Stub& stub, const Parts& parts);
  ~OpenStream() { context.TryCancel(); }

  // Reads to the end, with no half-close.
  grpc::Status Finish() const;

  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientReaderWriter<v1::ReduceStreamRequest, v1::ReduceStreamResponse>> call;
};

struct CallerOptions {
  std::string authorization;  // The header's value, if any.
  std::shared_ptr<grpc::ChannelCredentials> credentials = grpc::InsecureChannelCredentials();
};

// A connection of its own to a server.
class Caller {
 public:
  explicit Caller(const std::string& address, const CallerOptions& options = {});

  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }
  v1::ReductionService::Stub& stub() const { return *stub_; }

  Reply Reduce(const v1::ReduceRequest& request) const;
  Reply Stream(const Parts& parts) const;

  // The header is in text format, and each of `states` is a message.
  Reply Merge(const std::string& header, const std::vector<std::string>& states) const;

  ArrayReply Put(const Puts& parts) const;
  ArrayReply Get(const std::string& name, bool info_only = false) const;
  grpc::Status List(const std::string& request, v1::ListArraysResponse& page) const;
  grpc::Status Delete(const std::string& name) const;

  // The header is in text format, and `rows` is an Arrow stream, or empty.
  grpc::Status PutTable(const std::string& header, const std::string& rows) const;

  // Each request is in text format, and its reply is dropped.
  grpc::Status GetTable(const std::string& request) const;
  grpc::Status Query(const std::string& request) const;

  grpc::Status Info(v1::GetServerInfoResponse& info) const;

  // Whether a health check succeeds, and says SERVING.
  bool Healthy() const;

  // One reply for each request, or a single one if the whole call failed.
  std::vector<Reply> Batch(const std::vector<v1::ReduceRequest>& requests) const;

  // Sends any bytes to any method, half-closes, and joins the responses.
  grpc::Status Raw(const std::string& method, const std::vector<std::string>& messages,
                   std::string* responses = nullptr) const;

 private:
  void Authorize(grpc::ClientContext& context) const;

  std::string authorization_;
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<v1::ReductionService::Stub> stub_;
};

// Serves the back end under test, behind a gate. After each test, the server must still serve,
// and hold no memory for any request.
class ServiceTest : public BackendTest {
 protected:
  void SetUp() override;
  void TearDown() override;

  // Replaces the server.
  void Start(int workers, int64_t memory_bytes = 0);
  void StartWith(const rpc::ServerOptions& options);

  // Leaves no server, and so nothing to check after the test.
  void Stop();

  // From a thread and a connection of its own.
  std::future<Reply> Send(const v1::ReduceRequest& request);

  // Starts a server with one worker, which this call holds until the gate opens.
  std::future<Reply> OccupyTheOnlyWorker(rpc::ServerOptions options = {});

  GatedBackend& gate() { return *gate_; }
  TestServer& server() { return *server_; }
  const Caller& caller() const { return *caller_; }
  const core::MemoryBudget& budget() const { return server_->server().engine().budget(); }
  const engine::ArrayStore& store() const { return server_->server().engine().store(); }

 private:
  std::unique_ptr<GatedBackend> gate_;
  std::unique_ptr<TestServer> server_;
  std::unique_ptr<Caller> caller_;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_SERVER_RPC_SERVICE_FIXTURE_H_
