#include "server/rpc/metrics_port.h"

#include <httplib.h>
#include <sys/socket.h>

#include <atomic>
#include <optional>
#include <thread>
#include <utility>

#include "server/rpc/address.h"

namespace warpfold::rpc {
namespace {

// A silent client holds a thread until it times out.
constexpr int kThreads = 8;
constexpr int kTimeoutSeconds = 1;

class HttpPort final : public MetricsPort {
 public:
  explicit HttpPort(Pages pages) : pages_(std::move(pages)) {
    http_.new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
    http_.set_keep_alive_max_count(1);
    http_.set_keep_alive_timeout(kTimeoutSeconds);
    http_.set_read_timeout(kTimeoutSeconds);
    http_.set_write_timeout(kTimeoutSeconds);
    http_.set_payload_max_length(0);
    // The library's own choice is SO_REUSEPORT, which would share a taken port.
    http_.set_socket_options([](int socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    });
    // Before routing, so that no body is read and no path meets a regular expression.
    http_.set_pre_routing_handler(
        [this](const httplib::Request& request, httplib::Response& reply) {
          Answer(request, reply);
          return httplib::Server::HandlerResponse::Handled;
        });
  }

  ~HttpPort() override { http_.stop(); }

  bool Listen(const std::string& address, const HostPort& where) {
    int port = where.port;
    if (port == 0) {
      port = http_.bind_to_any_port(where.host);
    } else if (!http_.bind_to_port(where.host, port)) {
      return false;
    }
    if (port < 0) return false;
    address_ = WithPort(address, port);
    thread_ = std::jthread([this] {
      http_.listen_after_bind();
      ended_ = true;
    });
    while (!http_.is_running() && !ended_) std::this_thread::yield();  // Until then stop() is lost.
    return !ended_;
  }

  const std::string& address() const override { return address_; }

 private:
  void Answer(const httplib::Request& request, httplib::Response& reply) const {
    const auto answer = [&](int status, const std::string& text, const char* type = "text/plain") {
      reply.status = status;
      reply.set_content(text, type);
    };
    if (request.method != "GET" && request.method != "HEAD") return answer(405, "use GET\n");
    if (request.path == "/metrics") {
      return answer(200, pages_.metrics(), "text/plain; version=0.0.4; charset=utf-8");
    }
    if (request.path != "/healthz") return answer(404, "the pages are /metrics and /healthz\n");
    if (!pages_.serving()) return answer(503, "not serving\n");
    answer(200, "ok\n");
  }

  const Pages pages_;
  httplib::Server http_;
  std::string address_;
  std::atomic<bool> ended_ = false;
  std::jthread thread_;  // Last, so that it ends first.
};

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsPort>> MetricsPort::Open(const std::string& address,
                                                               Pages pages) {
  std::optional<HostPort> where = SplitHostPort(address);
  if (!where) return absl::InvalidArgumentError("it is not HOST:PORT");
  if (where->host == "::" && !HasIpv6()) where->host = "0.0.0.0";
  auto port = std::make_unique<HttpPort>(std::move(pages));
  // The library would move on from a taken address of the host to a free one.
  if (IsTaken(*where) || !port->Listen(address, *where)) {
    return absl::FailedPreconditionError(kPortUnavailable);
  }
  return port;
}

}  // namespace warpfold::rpc
