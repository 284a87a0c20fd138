#include "tests/server/test_server.h"

#include <cerrno>
#include <cstdlib>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <utility>

#include "kernels/cpu/cpu_backend.h"

namespace warpfold::test {
namespace {

std::unique_ptr<rpc::Server> Start(core::Backend& backend, const rpc::ServerOptions& options) {
  absl::StatusOr<std::unique_ptr<rpc::Server>> server = rpc::Server::Start(backend, options);
  if (!server.ok()) throw std::runtime_error(server.status().ToString());
  return *std::move(server);
}

}  // namespace

TestServer::TestServer(const rpc::ServerOptions& options)
    : own_backend_(cpu::NewBackend({.threads = 2})), server_(Start(*own_backend_, options)) {}

TestServer::TestServer(core::Backend& backend, const rpc::ServerOptions& options)
    : server_(Start(backend, options)) {}

void TestServer::AwaitQueued(int64_t count) const {
  while (server_->engine().scheduler().queued() < count) std::this_thread::yield();
}

void TestServer::AwaitIdle() const {
  const engine::Engine& engine = server_->engine();
  while (server_->usage().calls != 0 || server_->usage().bytes != 0 ||
         engine.scheduler().queued() != 0 || engine.scheduler().busy() != 0 ||
         engine.budget().used() != 0) {
    std::this_thread::yield();
  }
}

SocketFolder::SocketFolder() {
  std::string name = std::filesystem::temp_directory_path() / "warpfold-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category());
  path_ = name;
}

SocketFolder::~SocketFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace warpfold::test
