#include "server/log.h"

#include <google/protobuf/stubs/common.h>
#include <grpc/support/log.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

#if GOOGLE_PROTOBUF_VERSION < 4022000
#include <google/protobuf/stubs/logging.h>
#endif
#ifdef WARPFOLD_ABSEIL_LOG
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#endif

namespace warpfold::log {
namespace {

struct LevelInfo {
  std::string_view name;
  spdlog::level::level_enum spdlog_level;
};

// In the order of the enum.
constexpr auto kLevels = std::to_array<LevelInfo>({
    {"debug", spdlog::level::debug},
    {"info", spdlog::level::info},
    {"warn", spdlog::level::warn},
    {"error", spdlog::level::err},
    {"off", spdlog::level::off},
});

auto ToSpdlog(Level level) { return kLevels[static_cast<size_t>(level)].spdlog_level; }

struct State {
  spdlog::logger logger{"warpfold-server", std::make_shared<spdlog::sinks::stderr_color_sink_mt>()};
  Format format = Format::kText;
  std::vector<std::pair<std::string, std::string>> secrets;  // Each with its replacement.
};

// Never destroyed, because gRPC's threads may log while the process exits.
State& Shared() {
  static auto* const state = new State();
  return *state;
}

std::string Printable(std::string_view text) {
  std::string line;
  for (const char byte : text) {
    if (absl::ascii_isprint(byte)) {
      line += byte;
    } else {
      absl::StrAppend(&line, "\\x", absl::Hex(static_cast<uint8_t>(byte), absl::kZeroPad2));
    }
  }
  return line;
}

// Their lines can quote what a caller sent. Protobuf takes a caller's bad text for an error, which
// would let anyone flood the log.
void WriteForLibrary(bool is_error, const std::string& message) {
  const bool callers_fault = message.find("invalid UTF-8") != std::string::npos;
  Write(is_error && !callers_fault ? Level::kWarn : Level::kDebug, "gRPC: " + message);
}

#ifdef WARPFOLD_ABSEIL_LOG
class AbseilSink final : public absl::LogSink {
  void Send(const absl::LogEntry& entry) override {
    WriteForLibrary(entry.log_severity() >= absl::LogSeverity::kError,
                    std::string(entry.text_message()));
  }
};
#endif

// Older versions have hooks of their own, and newer ones log through Abseil.
void AdoptLibraryLogs() {
#ifdef GPR_ASSERT
  gpr_set_log_function([](gpr_log_func_args* entry) {
    WriteForLibrary(entry->severity == GPR_LOG_SEVERITY_ERROR, entry->message);
  });
#endif
#if GOOGLE_PROTOBUF_VERSION < 4022000
  google::protobuf::SetLogHandler(
      [](google::protobuf::LogLevel level, const char*, int, const std::string& message) {
        WriteForLibrary(level >= google::protobuf::LOGLEVEL_ERROR, message);
      });
#endif
#ifdef WARPFOLD_ABSEIL_LOG
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  static auto* const sink = new AbseilSink();
  absl::AddLogSink(sink);
#endif
}

}  // namespace

std::optional<Level> ParseLevel(std::string_view name) {
  const auto found = std::ranges::find(kLevels, name, &LevelInfo::name);
  if (found == kLevels.end()) return std::nullopt;
  return static_cast<Level>(found - kLevels.begin());
}

void Configure(Level least, Format format, std::span<const std::string> secrets) {
  State& state = Shared();
  state.logger.set_level(ToSpdlog(least));
  state.format = format;
  state.secrets.clear();
  for (const std::string& secret : secrets) state.secrets.emplace_back(secret, "[redacted]");
  if (format == Format::kJson) {
    state.logger.set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":"%v"})",
                             spdlog::pattern_time_type::utc);
  } else {
    state.logger.set_pattern("%+");
  }
  static std::once_flag once;
  std::call_once(once, AdoptLibraryLogs);
}

void Write(Level level, std::string_view message) {
  State& state = Shared();
  if (!state.logger.should_log(ToSpdlog(level))) return;
  std::string line = Printable(absl::StrReplaceAll(std::string(message), state.secrets));
  if (state.format == Format::kJson) absl::StrReplaceAll({{"\\", "\\\\"}, {"\"", "\\\""}}, &line);
  state.logger.log(ToSpdlog(level), spdlog::string_view_t(line.data(), line.size()));
}

}  // namespace warpfold::log
