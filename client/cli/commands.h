// The subcommands. Each takes its arguments as they were typed, and prints its results.

#ifndef WARPFOLD_CLIENT_CLI_COMMANDS_H_
#define WARPFOLD_CLIENT_CLI_COMMANDS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/credentials.h"

namespace warpfold::cli {

struct CommonFlags {
  // If absent, WARPFOLD_SERVER.
  std::optional<std::string> server;
  std::optional<std::string> timeout;
  bool json = false;
  CredentialFlags credentials;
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
  std::optional<std::string> axis;
  std::optional<std::string> block;
  std::optional<std::string> offsets;
  std::optional<std::string> keys;
  std::optional<std::string> groups;
  std::optional<std::string> output;
  std::string backend;
};

absl::Status RunReduce(const CommonFlags& common, const ReduceFlags& flags);
absl::Status RunInfo(const CommonFlags& common);
absl::Status RunHealth(const CommonFlags& common);

// Prints `error` and returns the exit status: 2 if the fault lies in the usage or the input, and 3
// if it lies with the server, or the server refuses the caller.
int ReportError(const absl::Status& error);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_COMMANDS_H_
