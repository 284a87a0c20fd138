// The server's log, on standard error. It keeps spdlog's headers out of the other files.

#ifndef WARPFOLD_SERVER_LOG_H_
#define WARPFOLD_SERVER_LOG_H_

#include <cstdint>
#include <optional>
#include <string_view>

namespace warpfold::log {

enum class Level : uint8_t { kDebug, kInfo, kWarn, kError, kOff };

// From "debug", "info", "warn", "error" or "off".
std::optional<Level> ParseLevel(std::string_view name);

// Sets the least level that is written; until then it is kInfo. It also takes over gRPC's own log,
// where gRPC has a hook for that. Call it before any thread starts.
void Configure(Level least);

// Thread-safe.
void Write(Level level, std::string_view message);

}  // namespace warpfold::log

#endif  // WARPFOLD_SERVER_LOG_H_
