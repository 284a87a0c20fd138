// The subcommands. Each takes its arguments as they were typed, and returns what to print.

#ifndef WARPFOLD_CLIENT_CLI_COMMANDS_H_
#define WARPFOLD_CLIENT_CLI_COMMANDS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace warpfold::cli {

struct CommonFlags {
  // If absent, WARPFOLD_SERVER.
  std::optional<std::string> server;
  std::optional<std::string> timeout;
  bool json = false;
};

struct ReduceFlags {
  std::string ops;
  std::vector<std::string> inputs;
  std::string nan = "propagate";
  std::string ddof = "0";
  std::string rtol = "0";
  std::string atol = "0";
  bool as_float = false;
  bool equal_nan = false;
  std::optional<std::string> dtype;
  std::optional<std::string> shape;
  std::string backend;
};

absl::StatusOr<std::string> RunReduce(const CommonFlags& common, const ReduceFlags& flags);
absl::StatusOr<std::string> RunInfo(const CommonFlags& common);
absl::StatusOr<std::string> RunHealth(const CommonFlags& common);

// Prints `error` and returns the exit status: 2 if the fault lies in the usage or the input, and 3
// if it lies with the server.
int ReportError(const absl::Status& error);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_COMMANDS_H_
