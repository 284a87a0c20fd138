#include "server/rpc/transport.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/support/server_interceptor.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "grpc/health/v1/health.pb.h"
#include "server/rpc/calls.h"
#include "server/rpc/tuning.h"

namespace warpfold::rpc {
namespace {

namespace hooks = grpc::experimental;

// Only reflection blocks a thread for each call.
constexpr int kMaxBlockingThreads = 32;
constexpr int kLeastHandshakeMs = 5'000;

// Reflection's handlers are gRPC's own, so its token is checked on the way in.
class ReflectionGuard final : public hooks::Interceptor {
 public:
  ReflectionGuard(const Calls& calls, grpc::ServerContextBase& context)
      : calls_(calls), context_(context) {}

  void Intercept(hooks::InterceptorBatchMethods* batch) override {
    if (batch->QueryInterceptionHookPoint(
            hooks::InterceptionHookPoints::POST_RECV_INITIAL_METADATA)) {
      const absl::Status status = calls_.Authenticate(context_).status();
      if (!status.ok()) CancelWith(context_.c_call(), status);
    }
    batch->Proceed();
  }

 private:
  const Calls& calls_;
  grpc::ServerContextBase& context_;
};

class ReflectionGuards final : public hooks::ServerInterceptorFactoryInterface {
 public:
  explicit ReflectionGuards(const Calls& calls) : calls_(calls) {}

  hooks::Interceptor* CreateServerInterceptor(hooks::ServerRpcInfo* info) override {
    const std::string_view method = info->method() != nullptr ? info->method() : "";
    if (!method.starts_with("/grpc.reflection.")) return nullptr;
    return new ReflectionGuard(calls_, *info->server_context());
  }

 private:
  const Calls& calls_;
};

void ApplyLimits(grpc::ServerBuilder& builder, const Limits& limits) {
  builder.SetResourceQuota(grpc::ResourceQuota()
                               .Resize(static_cast<size_t>(limits.transport_bytes))
                               .SetMaxThreads(kMaxBlockingThreads));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, limits.max_calls_per_connection);
  if (const auto idle_ms = static_cast<int>(limits.idle.count()); idle_ms > 0) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, idle_ms);
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS,
                               std::max(idle_ms, kLeastHandshakeMs));
  }
}

}  // namespace

void EnableStandardServices() {
  static std::once_flag once;
  std::call_once(once, [] {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    // Links the health protocol's descriptors in, so that reflection can describe that service.
    std::ignore = grpc::health::v1::HealthCheckRequest::descriptor();
  });
}

void Configure(grpc::ServerBuilder& builder, Calls& calls, const Security& security) {
  TuneTransport(builder);
  // Otherwise a second server would quietly take a share of this one's connections.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  ApplyLimits(builder, calls.limits());
  builder.SetContextAllocator(calls.NewAllocator());
  if (!security.tokens.empty()) {
    std::vector<std::unique_ptr<hooks::ServerInterceptorFactoryInterface>> factories;
    factories.push_back(std::make_unique<ReflectionGuards>(calls));
    builder.experimental().SetInterceptorCreators(std::move(factories));
  }
}

}  // namespace warpfold::rpc
