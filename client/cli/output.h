// What the command prints.

#ifndef WARPFOLD_CLIENT_CLI_OUTPUT_H_
#define WARPFOLD_CLIENT_CLI_OUTPUT_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "warpfold/client.h"

namespace warpfold::cli {

// `text` with escapes such as \x1b in place of control characters, of marks that reorder text, and
// of bytes that are not UTF-8. All text from a file or a server passes through it.
std::string Printable(std::string_view text);

// The shortest form that reads back exactly, with a point or an exponent; or NaN, Infinity or
// -Infinity.
std::string FormatFloat(double value);

enum class Style : uint8_t { kTable, kJson };

void AppendValue(std::string& text, const Value& value, Style style);

// Writes to standard output.
absl::Status Print(std::string_view text);
// Writes a line to standard error, after the command's name.
void PrintMessage(std::string_view text);
// Absent unless standard output is a terminal.
std::optional<size_t> TerminalWidth();

// Passes text of any length to a sink in large pieces. After the sink's first error it drops all.
class Printer {
 public:
  using Sink = std::function<absl::Status(std::string_view)>;

  explicit Printer(Sink sink) : sink_(std::move(sink)) {}

  void Append(std::string_view text);
  bool ok() const { return status_.ok(); }
  // Passes on the rest, and returns the first error.
  absl::Status Flush();

 private:
  Sink sink_;
  std::string pending_;
  absl::Status status_;
};

// Prints whole lines. Given a terminal's width it abbreviates large tables, and returns whether it
// did.
bool PrintReply(const Reply& reply, Style style, std::optional<size_t> terminal_width,
                Printer& printer);

// Each returns whole lines.
std::string FormatInfo(const ServerInfo& info, Style style);
std::string FormatHealthy(Style style);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_OUTPUT_H_
