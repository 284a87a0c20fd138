// Turns a file's bytes into text.

#ifndef WARPFOLD_CLIENT_FORMATS_TEXT_H_
#define WARPFOLD_CLIENT_FORMATS_TEXT_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/formats/file.h"
#include "client/formats/spool.h"

namespace warpfold::formats {

// A file's text in an encoding that extends ASCII, without its byte-order mark. It can be read many
// times: a pipe, UTF-16 and UTF-32 are copied as far as they have been read. Many threads may read
// it once one has reached its end.
class Text {
 public:
  // Gives null if the file's start is not text.
  static absl::StatusOr<std::unique_ptr<Text>> Open(std::shared_ptr<File> file);

  // As File::ReadAt.
  absl::StatusOr<size_t> ReadAt(int64_t offset, std::span<std::byte> buffer);

 private:
  Text() = default;
  absl::Status CopyMore();

  std::shared_ptr<File> file_;
  const char* wide_encoding_ = nullptr;
  int64_t position_ = 0;  // In the file, after its mark and what has been read for the copy.
  std::string partial_;   // Read, but not yet copied: the start of a character.
  bool copied_all_ = false;
  Spool copy_;
};

// `bytes` as UTF-8 with composed accents, and no padding of no-break spaces. If they are not UTF-8,
// they are taken as Windows-1252, which extends the printable part of Latin-1.
std::string Decode(std::string_view bytes);

// The start of `text`, decoded, for a message.
std::string Abridge(std::string_view text);

// A form that names share if they differ only in case, or in the form of their characters.
std::string FoldCase(std::string_view name);

// The code points of UTF-8 text. An invalid byte becomes U+FFFD.
std::u32string CodePoints(std::string_view text);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_TEXT_H_
