// A server for the length of one command.

#ifndef WARPFOLD_CLIENT_CLI_PRIVATE_SERVER_H_
#define WARPFOLD_CLIENT_CLI_PRIVATE_SERVER_H_

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "client/formats/io/file.h"

namespace warpfold::cli {

// A warpfold-server process on a Unix socket in a folder that only this user can enter. It watches
// a pipe from this process, so it removes both and exits even if this process is killed.
class PrivateServer {
 public:
  struct Options {
    std::string backend = "auto";
    std::optional<std::chrono::system_clock::time_point> deadline;
    // The folders whose files it may read.
    std::set<std::string> data_roots;
    // The quota of resident arrays. The rest of its memory is for input that operations hold. With
    // none, the two share it as in any server.
    std::optional<int> store_mib = 1;
    // How many of its workers read files at once.
    int readers = 1;
    // Gives its streams one queue on a GPU, unless the environment says otherwise. That takes about
    // 0.1 s off the start and the end on an H100, and suits work that waits on its input.
    bool one_gpu_queue = false;
  };

  // Returns once it is serving. If it does not start, the status is UNAVAILABLE, with its reason.
  static absl::StatusOr<std::unique_ptr<PrivateServer>> Start(const Options& options);

  PrivateServer(const PrivateServer&) = delete;
  PrivateServer& operator=(const PrivateServer&) = delete;
  ~PrivateServer();

  std::string address() const { return "unix:" + socket_path(); }

  // The end of what it has logged, on one line. It logs only errors.
  std::string Log() const;

  // How much it has read from files, or 0 if the system does not tell.
  int64_t BytesRead() const;

 private:
  PrivateServer() = default;

  std::string socket_path() const;
  absl::Status Spawn(const Options& options, int ready_fd, int parent_fd);
  absl::Status AwaitReady(const Options& options, int ready_fd);
  // Waits for the process to end, and returns its wait status.
  int Reap();

  std::string folder_;
  pid_t pid_ = -1;
  formats::Descriptor log_;
  formats::Descriptor lifeline_;  // The write end of the pipe that the server watches.
};

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_PRIVATE_SERVER_H_
