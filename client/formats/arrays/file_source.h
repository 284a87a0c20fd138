// An array in a file, as a Source.

#ifndef WARPFOLD_CLIENT_FORMATS_ARRAYS_FILE_SOURCE_H_
#define WARPFOLD_CLIENT_FORMATS_ARRAYS_FILE_SOURCE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/formats/catalog.h"
#include "client/formats/io/file.h"
#include "warpfold/array.h"

namespace warpfold::formats {

// Whether `array`, whose dtype is good, is stored otherwise than as that type, little-endian and in
// C order.
bool NeedsConversion(const StoredArray& array);

// Reads `array` as little-endian and in C order, in bounded memory. It fails at its end, if not
// before, unless the file has `file_size` bytes. Errors from its Read start with `label`.
absl::StatusOr<std::unique_ptr<Source>> MakeFileSource(std::shared_ptr<File> file,
                                                       const StoredArray& array,
                                                       std::optional<int64_t> file_size,
                                                       std::string label);

// `source`, which must be unread, if it can Rewind; and otherwise a copy in a temporary file.
absl::StatusOr<std::unique_ptr<Source>> MakeRewindable(std::unique_ptr<Source> source);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_ARRAYS_FILE_SOURCE_H_
