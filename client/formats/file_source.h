// An array in a file, as a Source.

#ifndef WARPFOLD_CLIENT_FORMATS_FILE_SOURCE_H_
#define WARPFOLD_CLIENT_FORMATS_FILE_SOURCE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/catalog.h"
#include "client/formats/file.h"
#include "warpfold/array.h"

namespace warpfold::formats {

// Puts `label`, the name of a file or of an array in one, before an error's message. An empty
// label adds nothing.
absl::Status Labelled(const std::string& label, const absl::Status& status);
// Whether an error has had a label put before it.
bool IsLabelled(const absl::Status& error);

template <typename T>
absl::StatusOr<T> Labelled(const std::string& label, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return Labelled(label, result.status());
}

// Whether `array`, whose dtype is good, is stored otherwise than little-endian and in C order.
bool NeedsConversion(const StoredArray& array);

// Reads `array` as little-endian and in C order, in bounded memory. It fails at its end, if not
// before, unless the file has `file_size` bytes. Errors from its Read start with `label`.
absl::StatusOr<std::unique_ptr<Source>> MakeFileSource(std::shared_ptr<File> file,
                                                       const StoredArray& array,
                                                       std::optional<int64_t> file_size,
                                                       std::string label);

// Calls `open` at the start of each reading, and drops its source at the end. So it can Rewind, and
// thousands can wait their turn in little memory. Errors from its Read start with `label`.
std::unique_ptr<Source> MakeLazySource(
    DType dtype, Shape shape, std::string label,
    std::function<absl::StatusOr<std::unique_ptr<Source>>()> open);

// Puts the next bytes in `piece`, which is empty, or leaves it so at the end.
using Producer = std::function<absl::Status(std::vector<std::byte>& piece)>;

// A lazy source with one axis. Each reading starts from a new copy of `produce`.
std::unique_ptr<Source> MakePieceSource(DType dtype, int64_t length, std::string label,
                                        Producer produce);

// `source`, which must be unread, if it can Rewind; and otherwise a copy in a temporary file.
absl::StatusOr<std::unique_ptr<Source>> MakeRewindable(std::unique_ptr<Source> source);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_FILE_SOURCE_H_
