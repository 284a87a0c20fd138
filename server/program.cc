#include "server/program.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <chrono>
#include <cstdlib>
#include <functional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "kernels/types/float_mode.h"
#include "kernels/types/prefixed.h"
#include "kernels/types/status_macros.h"
#include "server/lifetime.h"
#include "server/log.h"
#include "server/rpc/server.h"
#include "server/rpc/tuning.h"
#include "server/version.h"

namespace warpfold::server {
namespace {

using log::Level;
using std::chrono::milliseconds;

// For the statuses of failed calls to reach their callers.
constexpr milliseconds kGraceAfterLoss(1000);
// From the end of the drain to the exit.
constexpr milliseconds kTimeToStop(5000);

// Connections and the files of calls share the descriptors, and the usual soft limit is 1,024.
void AllowAllDescriptors() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

struct Device {
  std::unique_ptr<core::Backend> backend;
  std::unique_ptr<engine::Engine> engine;
};

absl::StatusOr<Device> Open(const BackendFactory& factory, const Flags& flags) {
  Device device;
  WARPFOLD_ASSIGN_OR_RETURN(device.backend, factory(flags));
  WARPFOLD_ASSIGN_OR_RETURN(device.engine,
                            engine::Engine::Start(*device.backend, flags.server.engine));
  return device;
}

absl::StatusOr<Device> Choose(const Backends& backends, const Flags& flags) {
  if (flags.backend != "cpu") {
    absl::StatusOr<Device> gpu = Open(backends.gpu, flags);
    if (gpu.ok() || flags.backend == "cuda") return gpu;
    log::Write(Level::kInfo,
               fmt::format("falling back to the CPU: {}", std::string(gpu.status().message())));
  }
  return Open(backends.cpu, flags);
}

void Announce(const rpc::Server& server, const Flags& flags) {
  const core::BackendInfo& info = server.engine().backend();
  log::Write(Level::kInfo,
             fmt::format("version {}, {} back end ({}), {} streams", kVersion, info.name,
                         info.device, server.engine().scheduler().workers()));
  for (const std::string& root : flags.server.engine.data_roots) {
    log::Write(Level::kInfo, fmt::format("callers may read the files under {}", root));
  }
  std::vector<std::string> lines = server.addresses();
  for (const std::string& address : lines) {
    log::Write(Level::kInfo, fmt::format("listening on {}", address));
    const std::string warning = rpc::ExposureWarning(address, flags.server.security);
    if (!warning.empty()) log::Write(Level::kWarn, warning);
  }
  if (const std::string& address = server.metrics_address(); !address.empty()) {
    log::Write(Level::kInfo, fmt::format("serving /metrics and /healthz on {}", address));
    lines.push_back("metrics " + address);
  }
  if (flags.ready_fd >= 0) AnnounceReady(flags.ready_fd, lines);
}

int ExitStatus(Stop stop) { return stop == Stop::kDeviceLost ? EXIT_FAILURE : EXIT_SUCCESS; }

void ShutDown(rpc::Server& server, Stop stop, milliseconds drain) {
  milliseconds grace(0);
  std::string why = "the parent is gone";
  if (stop == Stop::kSignal) {
    grace = drain;
    why =
        fmt::format("running calls have {} s to end", std::chrono::duration<double>(drain).count());
  } else if (stop == Stop::kDeviceLost) {
    grace = kGraceAfterLoss;
    why = "only a new process can use the device again";
  }
  log::Write(Level::kInfo, "stopping: " + why);
  ExitAfter(grace + kTimeToStop, ExitStatus(stop));
  server.Shutdown(grace);
}

void Reload(rpc::Server& server, const Flags& flags) {
  rpc::Security security = flags.server.security;
  absl::Status status = flags.security_files.Read(security);
  log::Redact(rpc::SecretsOf(security.tokens));
  if (status.ok()) status = server.Reload(security);
  if (status.ok()) {
    log::Write(Level::kInfo, fmt::format("reloaded the tokens ({}) and any certificates",
                                         security.tokens.size()));
  } else {
    log::Write(Level::kError,
               "keeping the old tokens and certificates: " + std::string(status.message()));
  }
}

absl::Status LoadAll(engine::Engine& engine, const Flags& flags,
                     const std::function<bool()>& stop) {
  for (const Preload& preload : flags.preloads) {
    const absl::StatusOr<std::string> loaded = Load(engine, preload, stop);
    if (!loaded.ok()) {
      const char* const hint = absl::IsInvalidArgument(loaded.status())
                                   ? " (it takes no flags for reading; Parquet and .npy need none)"
                                   : "";
      return core::Prefixed(fmt::format("--preload {}{}: ", preload.name, hint), loaded.status());
    }
    log::Write(Level::kInfo, fmt::format("loaded {}, {}", preload.name, *loaded));
  }
  return absl::OkStatus();
}

// Fails if it cannot start.
absl::Status Serve(const Backends& backends, const Flags& flags, const StopWatcher& watcher) {
  const auto stopping = [&watcher] { return watcher.Check() != Stop::kNotYet; };
  if (stopping()) return absl::OkStatus();
  WARPFOLD_ASSIGN_OR_RETURN(Device device, Choose(backends, flags));
  if (absl::Status loaded = LoadAll(*device.engine, flags, stopping); !loaded.ok()) {
    return absl::IsCancelled(loaded) ? absl::OkStatus() : loaded;
  }
  rpc::ServerOptions options = flags.server;
  options.on_device_lost = [&watcher] { watcher.ReportDeviceLost(); };
  WARPFOLD_ASSIGN_OR_RETURN(const auto server,
                            rpc::Server::Start(std::move(device.engine), options));
  Announce(*server, flags);
  ShutDown(*server, watcher.Wait([&] { Reload(*server, flags); }), flags.drain);
  return absl::OkStatus();
}

int Run(const Backends& backends, const Flags& flags) {
  const StopWatcher watcher(flags.parent_fd);
  rpc::TuneProcess();
  AllowAllDescriptors();
  log::Configure(flags.log_level, flags.log_format, rpc::SecretsOf(flags.server.security.tokens));

  const absl::Status status = Serve(backends, flags, watcher);
  log::Flush();
  if (flags.parent_fd >= 0) RemoveSocketFolders(flags.server.listen);
  // A parent that leaves may take the socket's folder with it, which is no failure of ours.
  const Stop stop = watcher.Check();
  if (status.ok() || stop == Stop::kParentGone) return ExitStatus(stop);
  log::Write(Level::kError, fmt::format("cannot start: {}", std::string(status.message())));
  return EXIT_FAILURE;
}

}  // namespace

int Main(int argc, char** argv, const Backends& backends) {
  const core::StandardFloatMode mode;
  const auto parsed = ParseFlags(argc, argv);
  const auto* flags = std::get_if<Flags>(&parsed);
  return flags != nullptr ? Run(backends, *flags) : *std::get_if<int>(&parsed);
}

}  // namespace warpfold::server
