// How the server's process hears that it should stop, and tells its parent that it has started.

#ifndef WARPFOLD_SERVER_LIFETIME_H_
#define WARPFOLD_SERVER_LIFETIME_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace warpfold::server {

enum class Stop : uint8_t { kNotYet, kSignal, kParentGone, kDeviceLost };

// Watches for SIGTERM, SIGINT and SIGHUP, and for end-of-file on a parent's descriptor. Make it
// before any thread starts: it blocks the signals, so that one which comes during start-up is kept.
class StopWatcher {
 public:
  // `parent_fd` is -1 if there is no parent to follow.
  explicit StopWatcher(int parent_fd);
  ~StopWatcher();
  StopWatcher(const StopWatcher&) = delete;
  StopWatcher& operator=(const StopWatcher&) = delete;

  // Whether to stop now. It does not block.
  Stop Check() const { return Poll(nullptr); }

  // Calls `reload` for each SIGHUP meanwhile. If there is a parent to follow, SIGHUP stops instead.
  Stop Wait(const std::function<void()>& reload) const { return Poll(&reload); }

  // From any thread.
  void ReportDeviceLost() const;

 private:
  // It waits unless `reload` is null.
  Stop Poll(const std::function<void()>* reload) const;

  int parent_fd_;
  int signal_fd_;
  int hangup_fd_ = -1;
  int loss_fd_;
};

// Ends the process with this status if it still runs by then, as it would with a hung device.
void ExitAfter(std::chrono::milliseconds time, int status);

// Writes the addresses to the descriptor, one a line, and closes it.
void AnnounceReady(int fd, std::span<const std::string> addresses);

// Removes each Unix socket among the addresses unless it is live, and its folder if that is empty.
void RemoveSocketFolders(std::span<const std::string> addresses);

}  // namespace warpfold::server

#endif  // WARPFOLD_SERVER_LIFETIME_H_
