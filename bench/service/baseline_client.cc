#include "bench/service/baseline_client.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "bench/measure.h"
#include "client/src/connect_errno.h"
#include "client/src/wire/encoding.h"
#include "warpfold/v1/reduction.grpc.pb.h"

namespace warpfold::bench {
namespace {

// Like the client library's: a connection of its own, with no retries and no proxy.
std::shared_ptr<grpc::Channel> NewChannel(const std::string& address) {
  internal::ProtectConnectErrno();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

template <typename Response>
void Check(const grpc::Status& status, const Response& response, size_t bytes) {
  if (!status.ok()) Die("the baseline failed: " + status.error_message());
  if (response.results_size() != 1 || response.results(0).uint_values_size() != 1 ||
      response.results(0).uint_values(0) != bytes) {
    Die("the baseline did not receive every byte");
  }
}

// Asynchronous calls that follow one another.
struct Chain {
  int started = 0;
  std::optional<grpc::ClientContext> context;
  v1::ReduceResponse response;
  grpc::Status status;
};

}  // namespace

struct BaselineClient::Impl {
  std::unique_ptr<v1::ReductionService::Stub> stub;
  v1::ReduceRequest request;
};

BaselineClient::BaselineClient(const std::string& address, std::span<const std::byte> payload)
    : impl_(std::make_unique<Impl>()) {
  impl_->stub = v1::ReductionService::NewStub(NewChannel(address));
  impl_->request.mutable_a()->mutable_data()->assign(reinterpret_cast<const char*>(payload.data()),
                                                     payload.size());
}

BaselineClient::~BaselineClient() = default;

void BaselineClient::Echo() const {
  grpc::ClientContext context;
  v1::ReduceResponse response;
  const grpc::Status status = impl_->stub->Reduce(&context, impl_->request, &response);
  Check(status, response, impl_->request.a().data().size());
}

void BaselineClient::EchoChains(int in_flight, int rounds) const {
  grpc::CompletionQueue queue;
  const auto start = [&](Chain& chain) {
    ++chain.started;
    // The reader lives in the call's arena, so it outlasts its pointer.
    impl_->stub->AsyncReduce(&chain.context.emplace(), impl_->request, &queue)
        ->Finish(&chain.response, &chain.status, &chain);
  };
  std::vector<Chain> chains(in_flight);
  for (Chain& chain : chains) start(chain);
  for (int left = in_flight * rounds; left > 0; --left) {
    void* tag = nullptr;
    bool ok = false;
    if (!queue.Next(&tag, &ok) || !ok) Die("the baseline lost a call");
    Chain& chain = *static_cast<Chain*>(tag);
    Check(chain.status, chain.response, impl_->request.a().data().size());
    if (chain.started < rounds) start(chain);
  }
}

void BaselineClient::Sink(std::span<const std::byte> data) const {
  v1::ReduceStreamRequest message;
  std::string& chunk = *message.mutable_chunk()->mutable_a();
  chunk.assign(reinterpret_cast<const char*>(data.data()),
               std::min<size_t>(data.size(), internal::kChunkBytes));

  grpc::ClientContext context;
  const auto stream = impl_->stub->ReduceStream(&context);
  for (size_t left = data.size(); left > 0; left -= chunk.size()) {
    chunk.resize(std::min(chunk.size(), left));
    if (!stream->Write(message)) break;
  }
  stream->WritesDone();
  v1::ReduceStreamResponse response;
  stream->Read(&response);
  Check(stream->Finish(), response, data.size());
}

}  // namespace warpfold::bench
