#include "client/cli/private_server.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/src/status.h"

namespace warpfold::cli {
namespace {

using formats::Descriptor;

constexpr const char* kProgram = "warpfold-server";
constexpr std::string_view kSocketName = "/socket";

absl::Status NotStarted(std::string_view why) {
  return absl::UnavailableError(fmt::format("cannot start a private server: {}", why));
}

absl::Status SystemError(std::string_view what, int error = errno) {
  return NotStarted(fmt::format("{}: {}", what, std::generic_category().message(error)));
}

// Whether a socket in `folder` has a path that fits a socket address, and that gRPC's URI parser
// leaves alone.
bool CanHoldSocket(const std::string& folder) {
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || std::strchr("/._-", c); };
  return folder.starts_with('/') && !folder.starts_with("//") &&
         folder.size() + kSocketName.size() < sizeof(sockaddr_un::sun_path) &&
         std::ranges::all_of(folder, plain);
}

absl::StatusOr<std::string> MakeFolder() {
  for (const char* parent :
       std::array<const char*, 3>{std::getenv("TMPDIR"), "/tmp", std::getenv("XDG_RUNTIME_DIR")}) {
    if (parent == nullptr || *parent == 0) continue;
    std::string folder = std::filesystem::path(parent) / "warpfold-XXXXXX";
    if (CanHoldSocket(folder) && mkdtemp(folder.data()) != nullptr) return folder;  // Mode 0700.
  }
  return SystemError("cannot make a folder for its socket in TMPDIR or /tmp");
}

// The program beside this one, or else a name to look for on PATH.
std::string FindProgram() {
  std::error_code error;
  const std::string sibling =
      std::filesystem::read_symlink("/proc/self/exe", error).replace_filename(kProgram);
  return !error && access(sibling.c_str(), X_OK) == 0 ? sibling : kProgram;
}

// Every server flag has a WARPFOLD_* variable. Those meant for a shared server could open ports or
// demand tokens, so only the choice of device is passed on.
std::vector<char*> ServerEnvironment(bool one_gpu_queue) {
  static char one_queue[] = "CUDA_DEVICE_MAX_CONNECTIONS=1";
  // A shared server takes more, which would only slow this one's start.
  static char some_queues[] = "CUDA_DEVICE_MAX_CONNECTIONS=8";
  std::vector<char*> kept;
  if (std::getenv("CUDA_DEVICE_MAX_CONNECTIONS") == nullptr)
    kept.push_back(one_gpu_queue ? one_queue : some_queues);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with("WARPFOLD_") || text.starts_with("WARPFOLD_BACKEND=") ||
        text.starts_with("WARPFOLD_DEVICE=")) {
      kept.push_back(*entry);
    }
  }
  kept.push_back(nullptr);
  return kept;
}

struct Pipe {
  Descriptor read;
  Descriptor write;
};

absl::StatusOr<Pipe> MakePipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("pipe");
  return Pipe{.read = Descriptor(ends[0]), .write = Descriptor(ends[1])};
}

}  // namespace

absl::StatusOr<std::unique_ptr<PrivateServer>> PrivateServer::Start(const Options& options) {
  std::unique_ptr<PrivateServer> server(new PrivateServer);
  server->log_ = Descriptor(memfd_create("warpfold-server.log", MFD_CLOEXEC));
  if (server->log_.get() < 0) return SystemError("memfd_create");
  WARPFOLD_ASSIGN_OR_RETURN(Pipe ready, MakePipe());
  WARPFOLD_ASSIGN_OR_RETURN(Pipe lifeline, MakePipe());
  server->lifeline_ = std::move(lifeline.write);
  WARPFOLD_ASSIGN_OR_RETURN(server->folder_, MakeFolder());
  WARPFOLD_RETURN_IF_ERROR(server->Spawn(options, ready.write.get(), lifeline.read.get()));
  ready.write = Descriptor();
  WARPFOLD_RETURN_IF_ERROR(server->AwaitReady(options, ready.read.get()));
  return server;
}

PrivateServer::~PrivateServer() {
  if (folder_.empty()) return;
  const auto remove_folder = [this] {
    unlink(socket_path().c_str());
    rmdir(folder_.c_str());
  };
  // The folder goes first: if this process died in between, a live server would still exit.
  remove_folder();
  if (pid_ < 0) return;
  kill(pid_, SIGKILL);  // It holds nothing that is worth a graceful stop.
  Reap();
  remove_folder();  // One that was still starting may have made its socket meanwhile.
}

std::string PrivateServer::socket_path() const { return folder_ + std::string(kSocketName); }

absl::Status PrivateServer::Spawn(const Options& options, int ready_fd, int parent_fd) {
  std::vector<std::string> words = {FindProgram(), "--listen=" + address(),
                                    // One worker is kept for small requests.
                                    fmt::format("--streams={}", options.readers + 1),
                                    "--backend=" + options.backend, "--staging-mib=4",
                                    "--log-level=error", fmt::format("--ready-fd={}", ready_fd),
                                    fmt::format("--parent-fd={}", parent_fd)};
  if (options.store_mib) words.push_back(fmt::format("--store-mib={}", *options.store_mib));
  for (const std::string& root : options.data_roots) words.push_back("--data-root=" + root);
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, log_.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, log_.get(), STDERR_FILENO);
  // Duplicating a descriptor onto itself keeps it open across exec.
  posix_spawn_file_actions_adddup2(&actions, ready_fd, ready_fd);
  posix_spawn_file_actions_adddup2(&actions, parent_fd, parent_fd);
  // In a session of its own it misses Ctrl-C and signals to our group, and lives to clean up.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t pid = -1;
  const int error = posix_spawnp(&pid, arguments[0], &actions, &attributes, arguments.data(),
                                 ServerEnvironment(options.one_gpu_queue).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);

  if (error == ENOENT) {
    return NotStarted(fmt::format(
        "{} is neither beside this program nor on PATH; install it, or give --server", kProgram));
  }
  if (error != 0) return SystemError(words[0], error);
  pid_ = pid;
  return absl::OkStatus();
}

absl::Status PrivateServer::AwaitReady(const Options& options, int ready_fd) {
  bool announced = false;
  while (true) {
    if (options.deadline && std::chrono::system_clock::now() >= *options.deadline) {
      return NotStarted("DEADLINE_EXCEEDED before it was ready");
    }
    constexpr int kDeadlineCheckMs = 20;
    pollfd readable = {.fd = ready_fd, .events = POLLIN};
    if (poll(&readable, 1, options.deadline ? kDeadlineCheckMs : -1) <= 0) continue;
    std::array<char, 256> address;
    const ssize_t count = read(ready_fd, address.data(), address.size());
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return SystemError("read");
    announced |= count > 0;
  }
  if (announced) return absl::OkStatus();

  // It closes the pipe on its way out, perhaps before it has logged why.
  const int status = Reap();
  if (const std::string log = Log(); !log.empty()) return NotStarted(log);
  return NotStarted(WIFSIGNALED(status)
                        ? fmt::format("it was ended by signal {}", WTERMSIG(status))
                        : fmt::format("it exited with status {}", WEXITSTATUS(status)));
}

int PrivateServer::Reap() {
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = -1;
  return status;
}

std::string PrivateServer::Log() const {
  constexpr off_t kMaxBytes = 2000;
  std::string text(kMaxBytes, '\0');
  const off_t size = lseek(log_.get(), 0, SEEK_END);
  text.resize(std::max<ssize_t>(
      pread(log_.get(), text.data(), text.size(), std::max<off_t>(size - kMaxBytes, 0)), 0));
  return absl::StrJoin(absl::StrSplit(text, '\n', absl::SkipWhitespace()), "; ");
}

int64_t PrivateServer::BytesRead() const {
  std::string label;
  int64_t bytes = 0;
  std::ifstream(fmt::format("/proc/{}/io", pid_)) >> label >> bytes;
  return label == "rchar:" ? bytes : 0;
}

}  // namespace warpfold::cli
