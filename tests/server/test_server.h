// A real server inside the test's own process.

#ifndef WARPFOLD_TESTS_SERVER_TEST_SERVER_H_
#define WARPFOLD_TESTS_SERVER_TEST_SERVER_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "kernels/backend/backend.h"
#include "server/rpc/server.h"

namespace warpfold::test {

// By default it listens on a free port of 127.0.0.1. It throws, which fails the test, if it cannot
// start. To hold, watch or break its work, give it a GatedBackend. For tokens and TLS, set
// `options.security`; certificates.h makes the PEM text.
class TestServer {
 public:
  // On a CPU back end of its own.
  explicit TestServer(const rpc::ServerOptions& options = {});
  explicit TestServer(core::Backend& backend, const rpc::ServerOptions& options = {});

  const std::string& address() const { return server_->address(); }
  const rpc::Server& server() const { return *server_; }

  // Returns once this many calls or chunks wait for a worker.
  void AwaitQueued(int64_t count) const;

  // Returns once the server holds nothing for any call.
  void AwaitIdle() const;

  absl::Status Reload(const rpc::Security& security) { return server_->Reload(security); }

  void Shutdown(std::chrono::milliseconds grace = {}) { server_->Shutdown(grace); }

 private:
  std::unique_ptr<core::Backend> own_backend_;
  std::unique_ptr<rpc::Server> server_;
};

// A new private folder for sockets, removed with whatever it holds.
class SocketFolder {
 public:
  SocketFolder();
  ~SocketFolder();
  SocketFolder(const SocketFolder&) = delete;
  SocketFolder& operator=(const SocketFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path socket() const { return path_ / "socket"; }
  std::string address() const { return "unix:" + socket().string(); }

 private:
  std::filesystem::path path_;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_SERVER_TEST_SERVER_H_
