#include "server/log.h"

#include <grpc/support/log.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string>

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

// Never destroyed, because gRPC's threads may log while the process exits.
spdlog::logger& Logger() {
  static auto* const logger = new spdlog::logger(
      "warpfold-server", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
  return *logger;
}

}  // namespace

std::optional<Level> ParseLevel(std::string_view name) {
  const auto found = std::ranges::find(kLevels, name, &LevelInfo::name);
  if (found == kLevels.end()) return std::nullopt;
  return static_cast<Level>(found - kLevels.begin());
}

void Configure(Level least) {
  Logger().set_level(ToSpdlog(least));
#ifdef GPR_ASSERT  // A gRPC without it logs through Abseil, which also writes to standard error.
  gpr_set_log_function([](gpr_log_func_args* entry) {
    Write(entry->severity == GPR_LOG_SEVERITY_ERROR ? Level::kWarn : Level::kDebug,
          std::string("gRPC: ") + entry->message);
  });
#endif
}

void Write(Level level, std::string_view message) {
  Logger().log(ToSpdlog(level), spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace warpfold::log
