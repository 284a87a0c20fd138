#include "server/flags.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <optional>

#include "absl/strings/str_split.h"
#include "server/rpc/address.h"
#include "server/version.h"

namespace warpfold::server {
namespace {

constexpr int kExitUsage = 2;
constexpr const char* kDefaultAddress = "127.0.0.1:50051";

// Only the variable is split at commas, so that a path given as a flag may hold one.
std::vector<std::string> DefaultAddresses() {
  const char* list = std::getenv("WARPFOLD_LISTEN");
  if (list == nullptr || *list == '\0') return {kDefaultAddress};
  return absl::StrSplit(list, ',');
}

void CheckRange(const char* flag, int value, int least, int most) {
  if (value >= least && value <= most) return;
  throw CLI::ValidationError(flag, fmt::format("{} is not from {} to {}", value, least, most));
}

void CheckDescriptor(const char* flag, int fd, int wrong_mode) {
  if (fd == -1) return;
  const int mode = fcntl(fd, F_GETFL);
  if (mode >= 0 && (mode & O_ACCMODE) != wrong_mode) return;
  throw CLI::ValidationError(flag, fmt::format("descriptor {} is not open for {}", fd,
                                               wrong_mode == O_RDONLY ? "writing" : "reading"));
}

// CLI11's own validators would not do: from version 2.4 it ignores a variable that fails one.
void Check(const Flags& flags) {
  for (const std::string& address : flags.listen) {
    const absl::Status status = rpc::CheckAddress(address);
    if (!status.ok()) throw CLI::ValidationError("--listen", std::string(status.message()));
  }
  if (flags.backend != "auto" && flags.backend != "cuda" && flags.backend != "cpu") {
    throw CLI::ValidationError("--backend", flags.backend + " is not auto, cuda or cpu");
  }
  CheckRange("--device", flags.device, 0, 1023);
  CheckRange("--streams", flags.streams, 1, 256);
  CheckRange("--staging-mib", flags.staging_mib, 1, 1024);
  CheckRange("--memory-mib", flags.memory_mib, 0, 1 << 30);
  CheckRange("--cpu-threads", flags.cpu_threads, 0, 1024);
  CheckDescriptor("--ready-fd", flags.ready_fd, O_RDONLY);
  CheckDescriptor("--parent-fd", flags.parent_fd, O_WRONLY);
}

log::Level ParseLogLevel(const std::string& name) {
  if (const std::optional<log::Level> level = log::ParseLevel(name)) return *level;
  throw CLI::ValidationError("--log-level", name + " is not debug, info, warn, error or off");
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  CLI::App app("Serves exact array reductions over gRPC.", "warpfold-server");
  app.set_version_flag("--version", fmt::format("warpfold-server {}", kVersion));
  const auto add = [&app](const char* flag, const char* variable, auto& value, const char* type,
                          const char* help) {
    return app.add_option(flag, value, help)->envname(variable)->type_name(type);
  };

  Flags flags;
  std::string log_level = "info";
  app.add_option("--listen", flags.listen,
                 "HOST:PORT or unix:PATH; port 0 picks a free one. Repeat it for more addresses, "
                 "or list them with commas in WARPFOLD_LISTEN")
      ->type_name("ADDR")
      ->default_str(kDefaultAddress);
  add("--backend", "WARPFOLD_BACKEND", flags.backend, "auto|cuda|cpu",
      "cuda fails without a usable GPU; auto falls back to the CPU")
      ->capture_default_str();
  add("--device", "WARPFOLD_DEVICE", flags.device, "N", "Which GPU")->capture_default_str();
  add("--streams", "WARPFOLD_STREAMS", flags.streams, "N", "How many batches run at once")
      ->capture_default_str();
  add("--staging-mib", "WARPFOLD_STAGING_MIB", flags.staging_mib, "N",
      "Pinned memory for each stream")
      ->capture_default_str();
  add("--memory-mib", "WARPFOLD_MEMORY_MIB", flags.memory_mib, "N",
      "Memory for the states and results of all grouped requests; 0 is 80% of the GPU's, or half "
      "of the host's on the CPU back end")
      ->capture_default_str();
  add("--cpu-threads", "WARPFOLD_CPU_THREADS", flags.cpu_threads, "N",
      "The most threads on one batch of the CPU back end; 0 is one for each core")
      ->capture_default_str();
  add("--log-level", "WARPFOLD_LOG_LEVEL", log_level, "LEVEL", "debug, info, warn, error or off")
      ->capture_default_str();
  add("--ready-fd", "WARPFOLD_READY_FD", flags.ready_fd, "N",
      "Once serving, write the bound addresses to this descriptor, one a line, and close it");
  add("--parent-fd", "WARPFOLD_PARENT_FD", flags.parent_fd, "N",
      "Stop at once at this descriptor's end-of-file. On exit, remove the folder of each Unix "
      "socket if it is empty");

  try {
    app.parse(argc, argv);
    if (flags.listen.empty()) flags.listen = DefaultAddresses();
    flags.log_level = ParseLogLevel(log_level);
    Check(flags);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kExitUsage;
  }
  return flags;
}

}  // namespace warpfold::server
