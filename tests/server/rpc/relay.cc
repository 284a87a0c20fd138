#include "tests/server/rpc/relay.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

namespace warpfold::test {
namespace {

// `attach` is bind() or connect().
int OpenSocket(const std::filesystem::path& path, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  path.string().copy(address.sun_path, sizeof address.sun_path - 1);
  const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (attach(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw std::system_error(errno, std::generic_category(), path);
  }
  return fd;
}

}  // namespace

Relay::Relay(const std::filesystem::path& server_socket)
    : listener_(OpenSocket(folder_.socket(), bind)), server_(OpenSocket(server_socket, connect)) {
  listen(listener_, 1);
  thread_ = std::thread([this] {
    client_ = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
    const std::jthread upwards([this] { Copy(client_, server_); });
    Copy(server_, client_);
  });
}

Relay::~Relay() {
  for (const int fd : {listener_, server_, client_.load()}) shutdown(fd, SHUT_RDWR);
  thread_.join();
  for (const int fd : {listener_, server_, client_.load()}) close(fd);
}

void Relay::Copy(int from, int to) const {
  std::array<char, 1 << 16> buffer{};
  while (!frozen_) {
    const ssize_t size = read(from, buffer.data(), buffer.size());
    if (size <= 0 || send(to, buffer.data(), size, MSG_NOSIGNAL) != size) return;
  }
}

}  // namespace warpfold::test
