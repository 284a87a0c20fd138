// The file that -o names. Its extension chooses the format.

#ifndef WARPFOLD_CLIENT_CLI_RESULT_FILE_H_
#define WARPFOLD_CLIENT_CLI_RESULT_FILE_H_

#include <span>
#include <string>

#include "absl/status/status.h"
#include "warpfold/result.h"

namespace warpfold::cli {

// Whether the results of `ops` could be saved there. It changes no file.
absl::Status CheckResultFile(const std::string& path, std::span<const Op> ops);

// Saves results whose operations have passed that check. It warns of nulls that the file cannot
// tell from values.
absl::Status WriteResultFile(const std::string& path, std::span<const Result> results);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_RESULT_FILE_H_
