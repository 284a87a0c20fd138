// The server's log, on standard error. It keeps spdlog's headers out of the other files.

#ifndef WARPFOLD_SERVER_LOG_H_
#define WARPFOLD_SERVER_LOG_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace warpfold::log {

enum class Level : uint8_t { kDebug, kInfo, kWarn, kError, kOff };

enum class Format : uint8_t { kText, kJson };

// From "debug", "info", "warn", "error" or "off".
std::optional<Level> ParseLevel(std::string_view name);

// Sets the least level that is written, which until then is kInfo, and the secrets that never are.
// It also takes over the logs of gRPC and Protobuf. Call it before any thread starts.
void Configure(Level least, Format format = Format::kText,
               std::span<const std::string> secrets = {});

// Adds to those secrets. Thread-safe.
void Redact(std::span<const std::string> secrets);

// Writes one line, whatever the message holds: a byte that is not printable ASCII becomes \xNN.
// Above kDebug it then calls Flush(). Thread-safe.
void Write(Level level, std::string_view message);

// Waits for the lines so far to be written, but for at most a second.
void Flush();

// A text is quoted, so that none can pass for another field, and a long one is cut short.
struct Field {
  Field(std::string_view key, std::string_view text);
  Field(std::string_view key, std::span<const std::string> texts);
  Field(std::string_view key, int64_t number);
  Field(std::string_view key, double number);

  std::string_view name;
  std::string json;
};

// Writes a line of level kInfo with fields, whatever the least level is. It never waits.
// Thread-safe.
void Record(std::string_view message, std::span<const Field> fields);

}  // namespace warpfold::log

#endif  // WARPFOLD_SERVER_LOG_H_
