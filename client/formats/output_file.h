// Writes files whole or not at all. Every error is INVALID_ARGUMENT, and starts with the path.

#ifndef WARPFOLD_CLIENT_FORMATS_OUTPUT_FILE_H_
#define WARPFOLD_CLIENT_FORMATS_OUTPUT_FILE_H_

#include <cstddef>
#include <span>
#include <string>

#include "absl/status/status.h"

namespace warpfold::formats {

// Whether WriteAtomically could start now. It leaves nothing behind.
absl::Status CheckWritable(const std::string& path);

// Writes `parts` to a temporary file beside `path`, and renames it once it is on the disk. A file
// that is there keeps its permissions, and on failure its content. A link to it stays a link.
absl::Status WriteAtomically(const std::string& path,
                             std::span<const std::span<const std::byte>> parts);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_OUTPUT_FILE_H_
