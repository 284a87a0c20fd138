#include "server/lifetime.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <thread>

#include "server/log.h"
#include "server/rpc/address.h"

namespace warpfold::server {
namespace {

// For a descriptor that is ready to read. Any data on it means nothing.
bool AtEnd(int fd) {
  std::array<char, 256> ignored{};
  const ssize_t size = read(fd, ignored.data(), ignored.size());
  return size == 0 || (size < 0 && errno != EINTR && errno != EAGAIN);
}

// A descriptor that is ready while one of the signals is pending.
int Catch(std::initializer_list<int> numbers) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : numbers) sigaddset(&signals, number);
  const int fd = signalfd(-1, &signals, SFD_CLOEXEC);
  if (fd >= 0) pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return fd;
}

}  // namespace

StopWatcher::StopWatcher(int parent_fd) : parent_fd_(parent_fd), loss_fd_(eventfd(0, EFD_CLOEXEC)) {
  std::signal(SIGPIPE, SIG_IGN);  // The parent may be gone when we write to it.
  // A closing terminal hangs up on parent and child alike, and the child must still clean up.
  signal_fd_ = parent_fd >= 0 ? Catch({SIGTERM, SIGINT, SIGHUP}) : Catch({SIGTERM, SIGINT});
  if (parent_fd < 0) hangup_fd_ = Catch({SIGHUP});
}

StopWatcher::~StopWatcher() {
  close(signal_fd_);
  close(hangup_fd_);
  close(loss_fd_);
}

void StopWatcher::ReportDeviceLost() const { eventfd_write(loss_fd_, 1); }

Stop StopWatcher::Poll(const std::function<void()>* reload) const {
  const int timeout_ms = reload != nullptr ? -1 : 0;
  // poll() skips a negative descriptor. A signal to stop is left unread, so it stays pending.
  std::array<pollfd, 4> watched = {{{.fd = parent_fd_, .events = POLLIN},
                                    {.fd = signal_fd_, .events = POLLIN},
                                    {.fd = loss_fd_, .events = POLLIN},
                                    {.fd = hangup_fd_, .events = POLLIN}}};
  do {
    if (poll(watched.data(), watched.size(), timeout_ms) <= 0) continue;
    if (watched[2].revents != 0) return Stop::kDeviceLost;
    if (watched[0].revents != 0 && AtEnd(parent_fd_)) return Stop::kParentGone;
    if (watched[1].revents != 0) return Stop::kSignal;
    if (reload == nullptr || watched[3].revents == 0) continue;
    if (signalfd_siginfo hangup{}; read(hangup_fd_, &hangup, sizeof hangup) > 0) (*reload)();
  } while (timeout_ms < 0);
  return Stop::kNotYet;
}

void ExitAfter(std::chrono::milliseconds time, int status) {
  std::thread([time, status] {
    std::this_thread::sleep_for(time);
    log::Write(log::Level::kError, "exiting with work that has not stopped");
    _exit(status);
  }).detach();
}

void AnnounceReady(int fd, std::span<const std::string> addresses) {
  std::string lines;
  for (const std::string& address : addresses) lines += address + '\n';
  for (std::string_view rest = lines; !rest.empty();) {
    const ssize_t written = write(fd, rest.data(), rest.size());
    if (written < 0 && errno != EINTR) break;  // Nobody is listening.
    if (written > 0) rest.remove_prefix(written);
  }
  close(fd);
}

void RemoveSocketFolders(std::span<const std::string> addresses) {
  for (const std::string& address : addresses) {
    const std::optional<std::string> path = rpc::SocketPath(address);
    if (path && rpc::RemoveStaleSocket(*path).ok()) {
      rmdir(std::filesystem::path(*path).parent_path().c_str());
    }
  }
}

}  // namespace warpfold::server
