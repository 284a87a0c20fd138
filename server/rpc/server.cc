#include "server/rpc/server.h"

#include <fmt/core.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <mutex>
#include <optional>
#include <tuple>
#include <utility>

#include "grpc/health/v1/health.pb.h"
#include "server/rpc/address.h"
#include "server/rpc/service.h"

namespace warpfold::rpc {
namespace {

void EnableStandardServices() {
  static std::once_flag once;
  std::call_once(once, [] {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    // Links the health protocol's descriptors in, so that reflection can describe that service.
    std::ignore = grpc::health::v1::HealthCheckRequest::descriptor();
  });
}

void Configure(grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // Otherwise a second server would quietly take a share of this one's connections.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // A chunk should arrive in one frame and few reads, with no wait for the window to open.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kMaxMessageBytes);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kMaxMessageBytes);
  builder.AddChannelArgument(GRPC_ARG_TCP_READ_CHUNK_SIZE, 1 << 20);
  builder.AddChannelArgument(GRPC_ARG_TCP_MAX_READ_CHUNK_SIZE, kMaxMessageBytes);
}

absl::Status CannotListen(const std::string& address, const std::string& why) {
  return absl::FailedPreconditionError(fmt::format("cannot listen on {}: {}", address, why));
}

// gRPC replaces any socket that it finds, even a live one, so this looks first.
absl::Status Prepare(const std::vector<std::string>& addresses) {
  if (addresses.empty()) return absl::InvalidArgumentError("there is no address to listen on");
  for (const std::string& address : addresses) {
    if (absl::Status status = CheckAddress(address); !status.ok()) return status;
    const std::optional<std::string> path = SocketPath(address);
    const absl::Status vacant = path ? RemoveStaleSocket(*path) : absl::OkStatus();
    if (!vacant.ok()) return CannotListen(address, std::string(vacant.message()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(core::Backend& backend,
                                                      const ServerOptions& options) {
  absl::StatusOr<std::unique_ptr<engine::Engine>> engine =
      engine::Engine::Start(backend, options.engine);
  if (!engine.ok()) return engine.status();
  std::unique_ptr<Server> server(new Server());
  server->engine_ = *std::move(engine);
  server->service_ = NewService(*server->engine_);
  if (absl::Status status = server->Listen(options.listen); !status.ok()) return status;
  return server;
}

Server::Server() = default;

Server::~Server() { Shutdown({}); }

absl::Status Server::Listen(const std::vector<std::string>& addresses) {
  if (absl::Status status = Prepare(addresses); !status.ok()) return status;
  EnableStandardServices();
  grpc::ServerBuilder builder;
  Configure(builder);
  builder.RegisterService(service_.get());
  std::vector<int> ports(addresses.size());
  for (size_t i = 0; i < addresses.size(); ++i) {
    builder.AddListeningPort(addresses[i], grpc::InsecureServerCredentials(), &ports[i]);
  }
  server_ = builder.BuildAndStart();

  for (size_t i = 0; i < addresses.size(); ++i) {
    const std::string& address = addresses[i];
    const bool is_socket = SocketPath(address).has_value();
    if (server_ == nullptr && ports[i] == 0) {
      return CannotListen(address, is_socket
                                       ? "its folder is missing or not writable"
                                       : "the port is taken or reserved, or the host is not local");
    }
    addresses_.push_back(
        is_socket ? address
                  : fmt::format("{}:{}", address.substr(0, address.rfind(':')), ports[i]));
  }
  if (server_ == nullptr) return absl::InternalError("gRPC could not start the server");
  server_->GetHealthCheckService()->SetServingStatus(kServiceName, true);
  return absl::OkStatus();
}

void Server::Shutdown(std::chrono::milliseconds grace) {
  if (engine_ == nullptr) return;
  if (server_ != nullptr) {
    server_->GetHealthCheckService()->Shutdown();
    server_->Shutdown(std::chrono::system_clock::now() + grace);
  }
  engine_.reset();  // First, since a lane's thread may still be on its way out of gRPC.
  server_.reset();
  for (const std::string& address : addresses_) {
    // If it is live, a successor has taken the path.
    if (const auto path = SocketPath(address)) RemoveStaleSocket(*path).IgnoreError();
  }
}

}  // namespace warpfold::rpc
