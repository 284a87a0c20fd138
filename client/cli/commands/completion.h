// Completion for bash, from the same table as the help.

#ifndef WARPFOLD_CLIENT_CLI_COMMANDS_COMPLETION_H_
#define WARPFOLD_CLIENT_CLI_COMMANDS_COMPLETION_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/exit_status.h"

namespace warpfold::cli {

// The first argument with which bash runs this program, to have a word completed.
inline constexpr std::string_view kCompleteWord = "--complete-for-bash";

// What the last word of `line` may become. With none, bash completes the names of files.
std::vector<std::string> Completions(const std::string& line);

// Prints those for COMP_LINE. `typed` is the part of the word that bash will replace.
absl::StatusOr<ExitStatus> CompleteForBash(std::string_view typed);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_COMMANDS_COMPLETION_H_
