#include "server/rpc/server.h"

#include <fmt/core.h>
#include <grpc/grpc.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <condition_variable>
#include <optional>
#include <utility>

#include "kernels/types/status_macros.h"
#include "server/heap.h"
#include "server/log.h"
#include "server/rpc/address.h"
#include "server/rpc/calls.h"
#include "server/rpc/certificates.h"
#include "server/rpc/metrics_port.h"
#include "server/rpc/service.h"
#include "server/rpc/transport.h"

namespace warpfold::rpc {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kProbePeriod(1000);

// After the last call, how long clients have to take what is on its way and hang up.
constexpr milliseconds kLinger(250);

// False if it is told to stop first.
bool Sleep(const std::stop_token& stop, milliseconds time) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, time,
                                                 [&] { return stop.stop_requested(); });
}

absl::Status CannotListen(const std::string& address, const std::string& why) {
  return absl::FailedPreconditionError(fmt::format("cannot listen on {}: {}", address, why));
}

// gRPC takes the IPv4 wildcard to mean both families.
HostPort AsGrpcBinds(HostPort where) {
  if (where.host == "0.0.0.0" && HasIpv6()) where.host = "::";
  return where;
}

// gRPC replaces any socket that it finds, even a live one, and is content with some of a host's
// addresses. So this looks first.
absl::Status Prepare(const std::vector<std::string>& addresses) {
  if (addresses.empty()) return absl::InvalidArgumentError("there is no address to listen on");
  for (const std::string& address : addresses) {
    if (absl::Status status = CheckAddress(address); !status.ok()) return status;
    if (const auto tcp = SplitHostPort(address); tcp && IsTaken(AsGrpcBinds(*tcp))) {
      return CannotListen(address, kPortUnavailable);
    }
    const std::optional<std::string> path = SocketPath(address);
    const absl::Status vacant = path ? RemoveStaleSocket(*path) : absl::OkStatus();
    if (!vacant.ok()) return CannotListen(address, std::string(vacant.message()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(core::Backend& backend,
                                                      const ServerOptions& options) {
  WARPFOLD_ASSIGN_OR_RETURN(auto engine, engine::Engine::Start(backend, options.engine));
  return Start(std::move(engine), options);
}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(std::unique_ptr<engine::Engine> engine,
                                                      const ServerOptions& options) {
  WARPFOLD_RETURN_IF_ERROR(CheckTls(options.security));
  engine->scheduler().Probe();
  WARPFOLD_RETURN_IF_ERROR(engine->scheduler().health());

  std::unique_ptr<Server> server(new Server());
  Server* const self = server.get();
  self->engine_ = std::move(engine);
  self->calls_ =
      std::make_unique<Calls>(*self->engine_, options.limits, options.security, options.access_log);
  self->certificates_ = std::make_unique<Certificates>(options.security);
  self->service_ = NewService();
  self->engine_->scheduler().OnLoss(
      [self, notify = options.on_device_lost](const absl::Status& loss) {
        log::Write(log::Level::kError, std::string(loss.message()));
        self->StopServing(loss);
        self->calls_->CutAll(loss);
        if (notify) notify();
      });
  WARPFOLD_RETURN_IF_ERROR(self->Listen(options.listen, options.security));
  WARPFOLD_RETURN_IF_ERROR(self->OpenMetricsPort(options.metrics_listen));
  self->watcher_ = std::jthread([self](const std::stop_token& stop) { self->Watch(stop); });
  return server;
}

Server::Server() = default;

Server::~Server() { Shutdown({}); }

Usage Server::usage() const { return calls_->usage(); }

absl::Status Server::Reload(const Security& security) {
  WARPFOLD_RETURN_IF_ERROR(CheckTls(security));
  certificates_->Replace(security);
  calls_->ReplaceTokens(security.tokens);
  return absl::OkStatus();
}

absl::Status Server::OpenMetricsPort(const std::string& address) {
  if (address.empty()) return absl::OkStatus();
  const auto serving = [this] { return !calls_->closed(); };
  auto port = MetricsPort::Open(
      address, {.metrics = [this, serving] { return calls_->metrics().Render(usage(), serving()); },
                .serving = serving});
  if (!port.ok())
    return CannotListen(address + " for metrics", std::string(port.status().message()));
  metrics_port_ = *std::move(port);
  metrics_address_ = metrics_port_->address();
  return absl::OkStatus();
}

absl::Status Server::Listen(const std::vector<std::string>& addresses, const Security& security) {
  WARPFOLD_RETURN_IF_ERROR(Prepare(addresses));
  WARPFOLD_RETURN_IF_ERROR(CheckExposure(addresses, security));
  EnableStandardServices();
  grpc::ServerBuilder builder;
  Configure(builder, *calls_, security);
  builder.RegisterService(service_.get());
  std::vector<int> ports(addresses.size());
  for (size_t i = 0; i < addresses.size(); ++i) {
    builder.AddListeningPort(addresses[i], certificates_->NewCredentials(), &ports[i]);
  }
  const std::lock_guard lock(starting_);
  server_ = builder.BuildAndStart();

  for (size_t i = 0; i < addresses.size(); ++i) {
    const std::string& address = addresses[i];
    const bool is_socket = SocketPath(address).has_value();
    if (server_ == nullptr && ports[i] == 0) {
      return CannotListen(address,
                          is_socket ? "its folder is missing or not writable" : kPortUnavailable);
    }
    addresses_.push_back(is_socket ? address : WithPort(address, ports[i]));
  }
  if (server_ == nullptr) return absl::InternalError("gRPC could not start the server");
  server_->GetHealthCheckService()->SetServingStatus(kServiceName, true);
  return absl::OkStatus();
}

// Finds idle calls and uploads, abandoned work, arrays whose time is up, a device that is lost
// while no call uses it, and memory to give back.
void Server::Watch(const std::stop_token& stop) {
  const milliseconds idle = calls_->limits().idle;
  const milliseconds period =
      idle.count() > 0 ? std::clamp(idle / 4, milliseconds(10), kProbePeriod) : kProbePeriod;
  while (Sleep(stop, period)) {
    calls_->CutIdle();
    engine_->scheduler().DropAbandoned();
    if (idle.count() > 0) engine_->uploads().DropIdle(idle);
    engine_->store().Expire();
    engine_->scheduler().Probe();
    TrimHeap();
  }
}

void Server::StopServing(const absl::Status& why) {
  calls_->Close(why);
  const std::lock_guard lock(starting_);
  server_->GetHealthCheckService()->Shutdown();
}

// gRPC's shutdown tells clients to go elsewhere, but then waits until each has hung up, which an
// idle one does late and a health watcher never. So a second thread waits for the calls alone.
void Server::Drain(milliseconds grace) {
  StopServing(absl::UnavailableError("the server is stopping"));
  const milliseconds linger = std::min(grace, kLinger);
  const std::jthread closer([&](const std::stop_token& stop) {
    calls_->AwaitNone(Call::Clock::now() + grace);
    calls_->CutAll(
        absl::UnavailableError("the server stopped before the call ended (--drain-seconds)"));
    if (Sleep(stop, linger)) grpc_server_cancel_all_calls(server_->c_server());
  });
  server_->Shutdown(std::chrono::system_clock::now() + grace + 2 * linger);
}

void Server::Shutdown(milliseconds grace) {
  if (engine_ == nullptr) return;
  if (server_ != nullptr) Drain(grace);
  watcher_ = {};
  metrics_port_.reset();
  engine_.reset();  // First, since a worker's thread may still be on its way out of gRPC.
  server_.reset();
  for (const std::string& address : addresses_) {
    // If it is live, a successor has taken the path.
    if (const auto path = SocketPath(address)) RemoveStaleSocket(*path).IgnoreError();
  }
}

}  // namespace warpfold::rpc
