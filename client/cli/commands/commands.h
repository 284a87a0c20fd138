// The commands: their arguments, their help, and what runs them.

#ifndef WARPFOLD_CLIENT_CLI_COMMANDS_COMMANDS_H_
#define WARPFOLD_CLIENT_CLI_COMMANDS_COMMANDS_H_

#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/exit_status.h"
#include "client/cli/flags.h"

namespace warpfold::cli {

struct Argument {
  // "--flag" or "-f,--flag"; or a word in capitals, for an argument that goes by its place.
  std::string name;
  // What the help calls a flag's value.
  std::string value;
  std::variant<bool*, Flags::Text*, std::vector<std::string>*> target;
  std::string help;
  bool required = false;
  // The values to complete, if it takes no file.
  std::vector<std::string> choices;
};

// Arguments under one heading of the help.
struct Section {
  std::string heading;
  std::vector<Argument> arguments;
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<Section> sections;
  std::string footer;
  absl::StatusOr<ExitStatus> (*run)(const Flags&) = nullptr;
};

// The flags that may come before a command's name, as a command that has none.
Command MakeRoot(Flags& flags);
// Their arguments point into `flags`.
std::vector<Command> MakeCommands(Flags& flags);

// The names of a command's flags, in their long form.
std::vector<std::string> LongFlags(const Command& command);

absl::StatusOr<ExitStatus> RunReduce(const Flags& flags);
absl::StatusOr<ExitStatus> RunQuery(const Flags& flags);
absl::StatusOr<ExitStatus> RunDescribe(const Flags& flags);
absl::StatusOr<ExitStatus> RunCompare(const Flags& flags);
absl::StatusOr<ExitStatus> RunPut(const Flags& flags);
absl::StatusOr<ExitStatus> RunGet(const Flags& flags);
absl::StatusOr<ExitStatus> RunList(const Flags& flags);
absl::StatusOr<ExitStatus> RunRemove(const Flags& flags);
absl::StatusOr<ExitStatus> RunInfo(const Flags& flags);
absl::StatusOr<ExitStatus> RunHealth(const Flags& flags);
absl::StatusOr<ExitStatus> RunCompletion(const Flags& flags);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_COMMANDS_COMMANDS_H_
