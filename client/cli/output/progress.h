// Shows how long work is going.

#ifndef WARPFOLD_CLIENT_CLI_OUTPUT_PROGRESS_H_
#define WARPFOLD_CLIENT_CLI_OUTPUT_PROGRESS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <thread>

#include "client/cli/output/terminal.h"

namespace warpfold::cli {

// A line that fits the terminal: with a total, a bar, the rate and the time left. If no bytes are
// under way, it has only the time that has passed.
std::string FormatProgress(int64_t done_bytes, std::optional<int64_t> total_bytes, double seconds,
                           const Terminal& terminal);

// While the returned thread lives, it calls `done_bytes` and keeps that line on standard error. It
// shows nothing for short work, or unless that is a terminal.
std::jthread ShowProgress(std::function<int64_t()> done_bytes, std::optional<int64_t> total_bytes);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_OUTPUT_PROGRESS_H_
