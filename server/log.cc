#include "server/log.h"

#include <google/protobuf/stubs/common.h>
#include <grpc/support/log.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "server/outbox.h"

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
  std::atomic<Level> least = Level::kInfo;
  Format format = Format::kText;
  std::mutex mutex;
  std::map<std::string, std::string> secrets;  // Each with its replacement.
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

std::string Redacted(std::string_view text) {
  State& state = Shared();
  const std::lock_guard lock(state.mutex);
  return absl::StrReplaceAll(std::string(text), state.secrets);
}

// As a string of JSON.
std::string Quoted(const std::string& printable) {
  return absl::StrCat("\"", absl::StrReplaceAll(printable, {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"");
}

std::string TextValue(std::string_view value) {
  constexpr size_t kMaxBytes = 512;
  std::string text = Redacted(value);
  if (text.size() > kMaxBytes) text = text.substr(0, kMaxBytes) + "...";
  return Quoted(Printable(text));
}

std::string LineOf(std::string_view message, std::span<const Field> fields = {}) {
  const bool json = Shared().format == Format::kJson;
  std::string line = Printable(Redacted(message));
  if (json) line = Quoted(line);
  for (const Field& field : fields) {
    const std::string name(field.name);
    absl::StrAppend(&line, json ? ",\"" + name + "\":" : " " + name + "=", field.json);
  }
  return line;
}

void Print(Level level, const std::string& line, spdlog::log_clock::time_point time) {
  Shared().logger.log(time, {}, ToSpdlog(level), spdlog::string_view_t(line.data(), line.size()));
}

// So that a reader of standard error that has stalled cannot stall the calls. It is never
// destroyed.
Outbox& Lines() {
  constexpr size_t kCapacity = 32 << 20;
  static auto* const outbox = new Outbox(kCapacity, [](int64_t dropped) {
    Print(Level::kError,
          LineOf(absl::StrCat(dropped, " lines were dropped, since the log was not read in time")),
          spdlog::log_clock::now());
  });
  return *outbox;
}

void Post(Level level, std::string line) {
  const size_t bytes = line.size();
  Lines().Post(bytes, [level, line = std::move(line), time = spdlog::log_clock::now()] {
    Print(level, line, time);
  });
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

Field::Field(std::string_view key, std::string_view text) : name(key), json(TextValue(text)) {}

Field::Field(std::string_view key, std::span<const std::string> texts) : name(key) {
  const auto append = [](std::string* to, const std::string& text) { *to += TextValue(text); };
  json = absl::StrCat("[", absl::StrJoin(texts, ",", append), "]");
}

Field::Field(std::string_view key, int64_t number) : name(key), json(absl::StrCat(number)) {}

Field::Field(std::string_view key, double number) : name(key), json(absl::StrCat(number)) {}

std::optional<Level> ParseLevel(std::string_view name) {
  const auto found = std::ranges::find(kLevels, name, &LevelInfo::name);
  if (found == kLevels.end()) return std::nullopt;
  return static_cast<Level>(found - kLevels.begin());
}

void Configure(Level least, Format format, std::span<const std::string> secrets) {
  State& state = Shared();
  state.logger.set_level(spdlog::level::debug);
  state.least = least;
  state.format = format;
  state.secrets.clear();
  Redact(secrets);
  if (format == Format::kJson) {
    state.logger.set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":%v})",
                             spdlog::pattern_time_type::utc);
  } else {
    state.logger.set_pattern("%+");
  }
  static std::once_flag once;
  std::call_once(once, AdoptLibraryLogs);
}

void Redact(std::span<const std::string> secrets) {
  State& state = Shared();
  const std::lock_guard lock(state.mutex);
  for (const std::string& secret : secrets) state.secrets[secret] = "[redacted]";
}

void Write(Level level, std::string_view message) {
  if (level < Shared().least) return;
  Post(level, LineOf(message));
  if (level > Level::kDebug) Flush();
}

void Flush() { Lines().Flush(std::chrono::seconds(1)); }

void Record(std::string_view message, std::span<const Field> fields) {
  Post(Level::kInfo, LineOf(message, fields));
}

}  // namespace warpfold::log
