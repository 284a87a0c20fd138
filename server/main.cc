// warpfold-server. This is the only file of the server that names a back end.

#include <fmt/core.h>
#include <malloc.h>

#include <chrono>
#include <cstdlib>
#include <memory>
#include <string>
#include <variant>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/cuda_backend.h"
#include "server/flags.h"
#include "server/lifetime.h"
#include "server/log.h"
#include "server/rpc/server.h"
#include "server/version.h"

namespace warpfold::server {
namespace {

using log::Level;

constexpr std::chrono::seconds kDrainTime(10);

// By default glibc hands a freed chunk's pages back to the kernel, and the next chunk faults them
// all in again.
void KeepFreedPages() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
#endif
}

absl::StatusOr<std::unique_ptr<core::Backend>> NewBackend(const Flags& flags) {
  if (flags.backend != "cpu") {
    auto gpu = cuda::NewBackend(
        {.device = flags.device, .staging_bytes = int64_t{flags.staging_mib} << 20});
    if (gpu.ok() || flags.backend == "cuda") return gpu;
    log::Write(Level::kInfo,
               fmt::format("falling back to the CPU: {}", std::string(gpu.status().message())));
  }
  return cpu::NewBackend({.threads = flags.cpu_threads});
}

absl::Status Serve(const Flags& flags, const StopWatcher& watcher) {
  if (watcher.Check() != Stop::kNotYet) return absl::OkStatus();
  const absl::StatusOr<std::unique_ptr<core::Backend>> backend = NewBackend(flags);
  if (!backend.ok()) return backend.status();
  const absl::StatusOr<std::unique_ptr<rpc::Server>> server = rpc::Server::Start(
      **backend,
      {.listen = flags.listen,
       .engine = {.lanes = flags.streams, .memory_bytes = int64_t{flags.memory_mib} << 20}});
  if (!server.ok()) return server.status();

  const core::BackendInfo& info = (*backend)->info();
  log::Write(Level::kInfo, fmt::format("version {}, {} back end ({}), {} streams", kVersion,
                                       info.name, info.device, flags.streams));
  for (const std::string& address : (*server)->addresses()) {
    log::Write(Level::kInfo, fmt::format("listening on {}", address));
  }
  if (flags.ready_fd >= 0) AnnounceReady(flags.ready_fd, (*server)->addresses());

  const bool drain = watcher.Wait() == Stop::kSignal;
  log::Write(Level::kInfo,
             drain ? fmt::format("stopping: running calls have {} s to end", kDrainTime.count())
                   : "stopping: the parent is gone");
  (*server)->Shutdown(drain ? kDrainTime : std::chrono::seconds(0));
  return absl::OkStatus();
}

int Run(const Flags& flags) {
  const StopWatcher watcher(flags.parent_fd);
  KeepFreedPages();
  log::Configure(flags.log_level);

  const absl::Status status = Serve(flags, watcher);
  if (flags.parent_fd >= 0) RemoveSocketFolders(flags.listen);
  // A parent that leaves may take the socket's folder with it, which is no failure of ours.
  if (status.ok() || watcher.Check() == Stop::kParentGone) return EXIT_SUCCESS;
  log::Write(Level::kError, fmt::format("cannot start: {}", std::string(status.message())));
  return EXIT_FAILURE;
}

}  // namespace
}  // namespace warpfold::server

int main(int argc, char** argv) {
  const auto parsed = warpfold::server::ParseFlags(argc, argv);
  const auto* flags = std::get_if<warpfold::server::Flags>(&parsed);
  return flags != nullptr ? warpfold::server::Run(*flags) : *std::get_if<int>(&parsed);
}
