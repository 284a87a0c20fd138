// How the command ends.

#ifndef WARPFOLD_CLIENT_CLI_EXIT_STATUS_H_
#define WARPFOLD_CLIENT_CLI_EXIT_STATUS_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/output/terminal.h"

namespace warpfold::cli {

// The numbers are exit statuses. A command returns a fault only if it has said why.
enum class ExitStatus : uint8_t { kDone = 0, kCheckFailed = 1, kInputFault = 2, kServerFault = 3 };

// kDone, or the error of a command's last step.
inline absl::StatusOr<ExitStatus> DoneIf(const absl::Status& status) {
  if (!status.ok()) return status;
  return ExitStatus::kDone;
}

// Whether the fault lies in the usage or the input, and not with the server.
inline bool IsInputFault(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsOutOfRange(status) ||
         absl::IsResourceExhausted(status) || absl::IsNotFound(status) || absl::IsAborted(status);
}

// Prints `error`, and returns the exit status for it.
inline int ReportError(const absl::Status& error) {
  PrintMessage(std::string(error.message()));
  return static_cast<int>(IsInputFault(error) ? ExitStatus::kInputFault : ExitStatus::kServerFault);
}

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_EXIT_STATUS_H_
