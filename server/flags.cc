#include "server/flags.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <functional>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "server/engine/inputs/files.h"
#include "server/rpc/address.h"
#include "server/version.h"

namespace warpfold::server {
namespace {

using std::chrono::milliseconds;

constexpr int kExitUsage = 2;
constexpr const char* kDefaultAddress = "127.0.0.1:50051";
constexpr int kMany = 1 << 30;
constexpr double kMostSeconds = 7 * 24 * 60 * 60;

// What is wrong with a flag's value.
struct BadValue : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <typename T>
T InRange(T value, T least, T most) {
  if (value >= least && value <= most) return value;
  throw BadValue(fmt::format("{} is not from {} to {}", value, least, most));
}

int64_t ParseInteger(const std::string& text, int64_t least, int64_t most) {
  int64_t value = 0;
  if (!absl::SimpleAtoi(text, &value)) throw BadValue(text + " is not an integer");
  return InRange(value, least, most);
}

int ParseDescriptor(const std::string& text, int wrong_mode) {
  const auto fd = static_cast<int>(ParseInteger(text, 0, kMany));
  const int mode = fcntl(fd, F_GETFL);
  if (mode >= 0 && (mode & O_ACCMODE) != wrong_mode) return fd;
  throw BadValue(fmt::format("descriptor {} is not open for {}", fd,
                             wrong_mode == O_RDONLY ? "writing" : "reading"));
}

// Gives each flag its variable: --some-flag has WARPFOLD_SOME_FLAG, which counts unless it is
// empty. CLI11's own validators would not do: from version 2.4 it ignores a variable that fails
// one.
class Table {
 public:
  explicit Table(CLI::App& app) : app_(app) {}

  // The flags that follow go under this heading.
  void Section(const char* heading) { section_ = heading; }

  // `set` throws BadValue.
  CLI::Option* Add(const std::string& flag, const char* type, const char* help,
                   std::function<void(const std::string&)> set) {
    const auto checked = [flag, set = std::move(set)](const std::string& text) {
      try {
        set(text);
      } catch (const BadValue& error) {
        throw CLI::ValidationError(flag, error.what());
      }
    };
    return app_.add_option_function<std::string>(flag, checked, help)
        ->envname(VariableOf(flag))
        ->type_name(type)
        ->group(section_);
  }

  void Switch(const std::string& flag, bool& value, const char* help) {
    app_.add_flag(flag, value, help)->envname(VariableOf(flag))->group(section_);
  }

  // The flag counts in units of 2^shift.
  template <typename T>
  void Integer(const char* flag, T& value, int64_t least, int64_t most, const char* help,
               int shift = 0) {
    Add(flag, "N", help, [=, &value](const std::string& text) {
      value = static_cast<T>(ParseInteger(text, least, most) << shift);
    })->default_str(std::to_string(value >> shift));
  }

  void Mebibytes(const char* flag, int64_t& bytes, int64_t least, const char* help) {
    Integer(flag, bytes, least, kMany, help, 20);
  }

  void Seconds(const char* flag, milliseconds& time, const char* help) {
    Add(flag, "S", help, [&time](const std::string& text) {
      double seconds = 0;
      if (!absl::SimpleAtod(text, &seconds)) throw BadValue(text + " is not a number");
      time = std::chrono::ceil<milliseconds>(
          std::chrono::duration<double>(InRange(seconds, 0.0, kMostSeconds)));
    })->default_str(std::to_string(time.count() / 1000));
  }

  void File(const char* flag, std::optional<std::string>& path, const char* help) {
    Add(flag, "FILE", help, [&path](const std::string& text) { path = text; });
  }

 private:
  static std::string VariableOf(const std::string& flag) {
    std::string variable = "WARPFOLD_" + absl::AsciiStrToUpper(flag.substr(2));
    std::ranges::replace(variable, '-', '_');
    return variable;
  }

  CLI::App& app_;
  std::string section_ = "Options";
};

void AddDevice(Table& table, Flags& flags) {
  table.Section("Device");
  table
      .Add("--backend", "auto|cuda|cpu",
           "cuda fails without a usable GPU; auto falls back to the CPU",
           [&flags](const std::string& name) {
             if (name != "auto" && name != "cuda" && name != "cpu") {
               throw BadValue(name + " is not auto, cuda or cpu");
             }
             flags.backend = name;
           })
      ->default_str(flags.backend);
  table.Integer("--device", flags.device, 0, 1023, "Which GPU");
  table.Integer("--streams", flags.server.engine.workers, 1, 256, "How many batches run at once");
  table.Integer("--staging-mib", flags.staging_mib, 1, 1024, "Pinned memory for each stream");
  table.Add("--poll-us", "N",
            "Microseconds for which one idle stream polls for work before it sleeps; by default "
            "1000 on a GPU, and 0 on the CPU",
            [&flags](const std::string& text) {
              flags.server.engine.poll =
                  std::chrono::microseconds(ParseInteger(text, 0, 1'000'000));
            });
  table.Mebibytes("--memory-mib", flags.server.engine.memory_bytes, 0,
                  "Memory for the states, results and held input of all requests. By default it "
                  "and --store-mib share 80% of the GPU's, or half of the host's on the CPU");
  table.Integer("--cpu-threads", flags.cpu_threads, 0, 1024,
                "The most threads on one batch of the CPU back end; 0 is one for each core");
}

void AddStore(Table& table, engine::StoreOptions& store) {
  table.Section("Resident arrays");
  table.Mebibytes("--store-mib", store.bytes, 0, "Their quota; for the default, see --memory-mib");
  table.Integer("--max-arrays", store.max_arrays, 1, kMany, "How many there may be");
}

void AddLimits(Table& table, rpc::Limits& limits) {
  table.Section("Limits");
  table.Integer("--max-calls", limits.max_calls, 1, kMany, "Calls open at once, streaming or not");
  table.Integer("--max-queued-requests", limits.max_queued_requests, 1, kMany,
                "Calls and chunks that wait for a stream");
  // With less, no stream could start with the largest header.
  table.Mebibytes("--max-in-flight-mib", limits.max_bytes_in_flight, 11,
                  "Messages that all calls hold together");
  // A reply keeps room for the refusal of each.
  table.Integer("--max-batch-requests", limits.max_batch_requests, 1, 1 << 13,
                "Requests in one ReduceBatch call");
  table.Integer("--max-rank", limits.request.max_rank, 1, core::kMaxRank, "Axes of an input");
  table.Integer("--max-groups", limits.request.max_groups, 1, INT64_MAX,
                "Values in one operation's result");
  table.Seconds("--idle-seconds", limits.idle,
                "How long a call may wait for its caller, or a connection have no call; 0 is for "
                "ever, and the default with --parent-fd");
  table.Integer("--max-calls-per-connection", limits.max_calls_per_connection, 1, kMany,
                "A client holds back any more until one ends");
  table.Mebibytes("--transport-mib", limits.transport_bytes, 16, "gRPC's own buffers");
}

void AddSecurity(Table& table, rpc::Security& security, SecurityFiles& files) {
  table.Section("Security (SIGHUP reads the files again)");
  table.File("--token-file", files.tokens,
             "Bearer tokens, of which every call but a health check needs one. A line is TOKEN "
             "[name=N] [prefix=P] [access=read|write] [quota-mib=M]");
  table.File("--tls-cert", files.tls_cert, "The server's certificate chain, in PEM");
  table.File("--tls-key", files.tls_key, "Its private key, in PEM");
  table.File("--tls-client-ca", files.tls_client_ca,
             "Require client certificates from these authorities, in PEM");
  table.Switch("--allow-anonymous", security.allow_anonymous,
               "Listen beyond loopback with neither tokens nor client certificates. Anyone who "
               "can reach the port can then read and delete every array");
}

void AddProcess(Table& table, Flags& flags) {
  table.Section("Process");
  table.Add(
      "--metrics-listen", "HOST:PORT",
      "Serve /metrics and /healthz over plain HTTP. The host [::] is every IPv4 and IPv6 address",
      [&flags](const std::string& address) {
        if (!rpc::SplitHostPort(address)) throw BadValue(address + " is not HOST:PORT");
        flags.server.metrics_listen = address;
      });
  table
      .Add("--log-level", "LEVEL", "debug, info, warn, error or off",
           [&flags](const std::string& name) {
             const std::optional<log::Level> level = log::ParseLevel(name);
             if (!level) throw BadValue(name + " is not debug, info, warn, error or off");
             flags.log_level = *level;
           })
      ->default_str("info");
  table
      .Add("--log-format", "text|json", "json is one object a line",
           [&flags](const std::string& name) {
             if (name != "text" && name != "json") throw BadValue(name + " is not text or json");
             flags.log_format = name == "json" ? log::Format::kJson : log::Format::kText;
           })
      ->default_str("text");
  table.Add("--access-log", "changes|all|off",
            "Which calls get a line in the log. By default those that store or delete, or none "
            "with --log-level off or --parent-fd",
            [&flags](const std::string& name) {
              if (name != "changes" && name != "all" && name != "off")
                throw BadValue(name + " is not changes, all or off");
              using rpc::AccessLog;
              flags.server.access_log = name == "all"   ? AccessLog::kAll
                                        : name == "off" ? AccessLog::kOff
                                                        : AccessLog::kChanges;
            });
  table.Seconds("--drain-seconds", flags.drain, "How long running calls have to end after SIGTERM");
  table.Add(
      "--ready-fd", "N",
      "Once serving, write the bound addresses to this descriptor, one a line, and close it",
      [&flags](const std::string& text) { flags.ready_fd = ParseDescriptor(text, O_RDONLY); });
  table.Add(
      "--parent-fd", "N",
      "Stop at once at this descriptor's end-of-file. On exit, remove the folder of each Unix "
      "socket if it is empty",
      [&flags](const std::string& text) { flags.parent_fd = ParseDescriptor(text, O_WRONLY); });
}

// Only the variable is split at commas, so that a path given as a flag may hold one.
std::vector<std::string> ListIn(const char* variable) {
  const char* list = std::getenv(variable);
  if (list == nullptr || *list == '\0') return {};
  return absl::StrSplit(list, ',');
}

std::vector<Preload> ParsePreloads(const std::vector<std::string>& texts) {
  std::vector<Preload> preloads;
  for (const std::string& text : texts) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits('=', 1));
    const auto& [name, input] = parts;
    if (input.empty()) throw CLI::ValidationError("--preload", text + " is not NAME=PATH");
    if (const absl::Status status = engine::CheckName(name, "a name"); !status.ok()) {
      throw CLI::ValidationError("--preload", std::string(status.message()));
    }
    if (std::ranges::count(preloads, name, &Preload::name) > 0) {
      throw CLI::ValidationError("--preload", "the name " + name + " is given twice");
    }
    preloads.push_back({name, input});
  }
  return preloads;
}

// Fills in and checks what no single value decides.
void Finish(const CLI::App& app, Flags& flags) {
  if (app.count("--listen") == 0) flags.server.listen = ListIn("WARPFOLD_LISTEN");
  if (flags.server.listen.empty()) flags.server.listen = {kDefaultAddress};
  for (const std::string& address : flags.server.listen) {
    const absl::Status status = rpc::CheckAddress(address);
    if (!status.ok()) throw CLI::ValidationError("--listen", std::string(status.message()));
  }
  std::vector<std::string>& roots = flags.server.engine.data_roots;
  if (app.count("--data-root") == 0) roots = ListIn("WARPFOLD_DATA_ROOT");
  if (const absl::Status status = engine::DataRoots::Create(roots).status(); !status.ok()) {
    throw CLI::ValidationError("--data-root", std::string(status.message()));
  }
  const absl::Status read = flags.security_files.Read(flags.server.security);
  if (!read.ok()) throw CLI::ValidationError(std::string(read.message()));
  const absl::Status exposure = rpc::CheckExposure(flags.server.listen, flags.server.security);
  if (!exposure.ok()) throw CLI::ValidationError("--listen", std::string(exposure.message()));
  // A private server has one caller, which may be reading a slow pipe.
  if (flags.parent_fd >= 0 && app.count("--idle-seconds") == 0) flags.server.limits.idle = {};
  if (app.count("--access-log") == 0 && flags.parent_fd < 0 &&
      flags.log_level != log::Level::kOff) {
    flags.server.access_log = rpc::AccessLog::kChanges;
  }
  if (flags.server.access_log != rpc::AccessLog::kOff)
    flags.server.engine.store.on_expiry = rpc::LogExpiry;
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  CLI::App app("Serves exact array reductions over gRPC.", "warpfold-server");
  app.set_version_flag("--version", fmt::format("warpfold-server {}", kVersion));
  Flags flags;
  app.add_option("--listen", flags.server.listen,
                 "HOST:PORT or unix:PATH; port 0 picks a free one. Repeat it for more addresses, "
                 "or list them with commas in WARPFOLD_LISTEN")
      ->type_name("ADDR")
      ->default_str(kDefaultAddress);
  app.add_option("--data-root", flags.server.engine.data_roots,
                 "Let callers name the files under this folder as inputs. Repeat it for more "
                 "folders, or list them with commas in WARPFOLD_DATA_ROOT")
      ->type_name("DIR");
  std::vector<std::string> preloads;
  app.add_option("--preload", preloads,
                 "Load a file as a resident array or table before serving. Repeat it for more, or "
                 "list them with commas in WARPFOLD_PRELOAD")
      ->type_name("NAME=PATH");
  Table table(app);
  AddDevice(table, flags);
  AddStore(table, flags.server.engine.store);
  AddLimits(table, flags.server.limits);
  AddSecurity(table, flags.server.security, flags.security_files);
  AddProcess(table, flags);

  try {
    app.parse(argc, argv);
    Finish(app, flags);
    flags.preloads = ParsePreloads(preloads.empty() ? ListIn("WARPFOLD_PRELOAD") : preloads);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kExitUsage;
  }
  return flags;
}

}  // namespace warpfold::server
