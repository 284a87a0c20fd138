// Stands between one client and a server, to act out a client that is killed or frozen.

#ifndef WARPFOLD_TESTS_SERVER_RPC_RELAY_H_
#define WARPFOLD_TESTS_SERVER_RPC_RELAY_H_

#include <atomic>
#include <filesystem>
#include <string>
#include <thread>

#include "tests/server/test_server.h"

namespace warpfold::test {

// Destroying it closes both sockets with no word of HTTP/2, as the death of a process does.
class Relay {
 public:
  explicit Relay(const std::filesystem::path& server_socket);
  ~Relay();

  // For the client.
  std::string address() const { return folder_.address(); }

  // From now on it reads nothing, so the server's socket fills up.
  void Freeze() { frozen_ = true; }

 private:
  void Copy(int from, int to) const;

  SocketFolder folder_;
  int listener_;
  int server_;
  std::atomic<int> client_ = -1;
  std::atomic<bool> frozen_ = false;
  std::thread thread_;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_SERVER_RPC_RELAY_H_
