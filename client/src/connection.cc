#include "client/src/connection.h"

#include <algorithm>
#include <chrono>
#include <memory>

#include "client/src/address.h"
#include "client/src/connect_errno.h"
#include "client/src/status.h"
#include "fmt/core.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/support/channel_arguments.h"

namespace warpfold::internal {
namespace {

std::shared_ptr<grpc::Channel> MakeChannel(const std::string& address,
                                           const ClientOptions& options) {
  const RetryPolicy& retry = options.retry;
  grpc::ChannelArguments arguments;
  // gRPC's throughput scales with connections, and by default equal channels share one.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Its own retries would keep sent messages, and with them the caller's memory.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // Between its attempts to connect, gRPC fails calls at once. By default they are a second or more
  // apart, and our retries would be spent on that.
  const auto clamped = [](std::chrono::milliseconds time) {
    return static_cast<int>(std::clamp<int64_t>(time.count(), 100, 1000));
  };
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, clamped(retry.initial_backoff));
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, clamped(retry.max_backoff));
  // gRPC cannot end a call, even at its deadline, while a write to a full socket is pending. With
  // keepalive on, it sets TCP_USER_TIMEOUT, so the kernel drops a connection to a peer that has
  // frozen or vanished. Servers refuse pings that are less than five minutes apart.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 6 * 60 * 1000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20 * 1000);
  if (IsLocalAddress(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (!options.tls) {
    return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
  }
  const TlsOptions& tls = *options.tls;
  if (!tls.server_name.empty()) arguments.SetSslTargetNameOverride(tls.server_name);
  const grpc::SslCredentialsOptions pem = {
      .pem_root_certs = tls.ca, .pem_private_key = tls.key, .pem_cert_chain = tls.cert};
  return grpc::CreateCustomChannel(address, grpc::SslCredentials(pem), arguments);
}

}  // namespace

Connection::Connection(const std::string& address, const ClientOptions& options)
    : options_(options) {
  ProtectConnectErrno();
  for (int i = 0; i < options.connections; ++i) stubs_.emplace_back(MakeChannel(address, options));
}

void Connection::NoteHolder(const std::string& instance) {
  const std::lock_guard lock(mutex_);
  holder_ = instance;
}

absl::Status Connection::ExplainUnknownName(const absl::Status& status) const {
  const auto instance = status.GetPayload(kInstancePayload);
  const std::lock_guard lock(mutex_);
  if (!instance || holder_.empty() || *instance == holder_) return status;
  return absl::NotFoundError(fmt::format(
      "{}; this client last stored an array on instance {}. Arrays do not outlive a restart, or "
      "follow a load balancer to another server",
      std::string(status.message()), holder_));
}

}  // namespace warpfold::internal
