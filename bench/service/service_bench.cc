// The service's rows from a tuned process, and the server of their baselines. That server has
// Warpfold's messages and transport settings, and answers each call with the number of bytes that
// it carried.

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <unistd.h>

#include <cstddef>
#include <cstdio>
#include <memory>

#include "bench/measure.h"
#include "bench/service/process.h"
#include "bench/service/rows.h"
#include "server/rpc/tuning.h"
#include "warpfold/v1/reduction.grpc.pb.h"

namespace warpfold::bench {
namespace {

class SinkCall final
    : public grpc::ServerBidiReactor<v1::ReduceStreamRequest, v1::ReduceStreamResponse> {
 public:
  SinkCall() { StartRead(&message_); }

 private:
  void OnReadDone(bool ok) override {
    if (ok) {
      bytes_ += message_.chunk().a().size();
      return StartRead(&message_);
    }
    response_.add_results()->add_uint_values(bytes_);
    StartWriteAndFinish(&response_, {}, grpc::Status::OK);
  }

  void OnDone() override { delete this; }

  v1::ReduceStreamRequest message_;
  v1::ReduceStreamResponse response_;
  size_t bytes_ = 0;
};

class IdleService final : public v1::ReductionService::CallbackService {
 public:
  grpc::ServerUnaryReactor* Reduce(grpc::CallbackServerContext* context,
                                   const v1::ReduceRequest* request,
                                   v1::ReduceResponse* response) override {
    response->add_results()->add_uint_values(request->a().data().size());
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(grpc::Status::OK);
    return reactor;
  }

  grpc::ServerBidiReactor<v1::ReduceStreamRequest, v1::ReduceStreamResponse>* ReduceStream(
      grpc::CallbackServerContext* /*context*/) override {
    return new SinkCall();
  }
};

// Serves the sink and the echo on loopback, as the child of a ServerProcess.
void ServeBaseline() {
  IdleService service;
  grpc::ServerBuilder builder;
  rpc::TuneTransport(builder);
  builder.RegisterService(&service);
  int port = 0;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) Die("the baseline cannot listen on 127.0.0.1");
  dprintf(kReadyFd, "127.0.0.1:%d\n", port);
  close(kReadyFd);
  for (char ignored = 0; read(kParentFd, &ignored, 1) > 0;) {
  }
  server->Shutdown(gpr_inf_past(GPR_CLOCK_MONOTONIC));
}

}  // namespace
}  // namespace warpfold::bench

int main(int argc, char** argv) {
  warpfold::rpc::TuneProcess();
  if (argc == 2 && argv[1] == warpfold::bench::kServeBaseline) {
    warpfold::bench::ServeBaseline();
  } else {
    warpfold::bench::RunServiceRows(warpfold::bench::Caller::kTuned, argc, argv);
  }
}
