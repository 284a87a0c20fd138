// Standard output and standard error, and what they can show.

#ifndef WARPFOLD_CLIENT_CLI_TERMINAL_H_
#define WARPFOLD_CLIENT_CLI_TERMINAL_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"

namespace warpfold::cli {

// By default, a pipe in an ASCII locale.
struct Terminal {
  // Follows TERM, NO_COLOR and the locale's variables.
  static Terminal Of(int fd);

  // Absent if it is no terminal.
  std::optional<size_t> width;
  // Whether a line can be erased.
  bool erases = false;
  bool color = false;
  bool unicode = false;
};

// Writes to standard output. If the reader has gone, the process ends quietly, by SIGPIPE.
absl::Status Print(std::string_view text);

// Writes a line to standard error, after the command's name.
void PrintMessage(std::string_view text);

// Shows a line on standard error, which must be a terminal that erases, in place of the last one.
// It goes with the next message, or when a signal such as Ctrl-C ends the process.
void ShowStatusLine(std::string_view text);
void EraseStatusLine();

// Passes text of any length to a sink in large pieces. After the sink's first error it drops all.
class Printer {
 public:
  using Sink = std::function<absl::Status(std::string_view)>;

  // To standard output.
  Printer();
  Printer(Sink sink, Terminal terminal) : sink_(std::move(sink)), terminal_(terminal) {}

  const Terminal& terminal() const { return terminal_; }
  bool ok() const { return status_.ok(); }

  void Append(std::string_view text);
  // Passes on the rest, and returns the first error.
  absl::Status Flush();

 private:
  Sink sink_;
  Terminal terminal_;
  std::string pending_;
  absl::Status status_;
};

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_TERMINAL_H_
