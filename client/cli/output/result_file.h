// The file that -o names. Its extension chooses the format.

#ifndef WARPFOLD_CLIENT_CLI_OUTPUT_RESULT_FILE_H_
#define WARPFOLD_CLIENT_CLI_OUTPUT_RESULT_FILE_H_

#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "client/cli/output/aligned_table.h"
#include "client/cli/output/answer.h"

namespace warpfold::cli {

// In any case.
bool HasExtension(const std::string& path, std::string_view extension);

// Whether it names a format for a single array: .npy or .safetensors.
bool HoldsOneArray(const std::string& path);

// Whether the results of `ops`, with floats of that type, could be saved there. It changes no file.
absl::Status CheckResultFile(const std::string& path, std::span<const Op> ops, DType floats);

// Saves an answer whose operations have passed that check. It refuses nulls that the file
// could not tell from values.
absl::Status WriteResultFile(const std::string& path, const Answer& answer);

// The same pair for a table.
absl::Status CheckTableFile(const std::string& path);
absl::Status WriteTableFile(const std::string& path, const Table& table);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_OUTPUT_RESULT_FILE_H_
