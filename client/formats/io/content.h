// A file's bytes, inflated if it is compressed with gzip, zstd, bzip2 or LZ4, and as text.

#ifndef WARPFOLD_CLIENT_FORMATS_IO_CONTENT_H_
#define WARPFOLD_CLIENT_FORMATS_IO_CONTENT_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/formats/io/file.h"
#include "warpfold/array.h"

namespace warpfold::formats {

// Each call starts a reading from the first byte. Each Read fills its buffer, but for the last.
// Only one thread may use it and its sources.
using Content = std::function<absl::StatusOr<std::unique_ptr<Source>>()>;

// Fails if `stored` bytes may not give so many.
absl::Status CheckInflation(int64_t inflated, int64_t stored, std::string_view advice);

// From a file's first kProbeBytes.
bool IsCompressed(std::string_view probe);

// A pipe is copied to a temporary file, as far as it has been read.
absl::StatusOr<Content> ContentOf(std::shared_ptr<File> file);

// Adds the next piece to a text, and returns whether there may be more.
using Decoder = std::function<absl::StatusOr<bool>(std::string&)>;

// Gives UTF-8, from the encoding that a byte-order mark names, or else `encoding`. What is not
// valid there comes out as a byte that is not valid UTF-8.
absl::StatusOr<Decoder> Decode(const Content& content, std::string encoding);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_IO_CONTENT_H_
