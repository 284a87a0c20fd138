// Writes files whole or not at all. Every error is INVALID_ARGUMENT, and starts with the path.

#ifndef WARPFOLD_CLIENT_FORMATS_IO_OUTPUT_FILE_H_
#define WARPFOLD_CLIENT_FORMATS_IO_OUTPUT_FILE_H_

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "client/formats/io/file.h"

namespace warpfold::formats {

// The file that will take the place of another. Where the file system allows, it has no name until
// Commit, so that not even a killed process leaves it behind.
class OutputFile {
 public:
  OutputFile() = default;
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  // Call it once, and the others only if it succeeds.
  absl::Status Open(const std::string& path);

  absl::Status Append(std::span<const std::byte> bytes);

  // Renames the file once it is on the disk. A file that is there keeps its permissions, and on
  // failure its content. A link to it stays a link.
  absl::Status Commit();

  // For a writer that must seek. It stays this object's.
  int descriptor() const { return fd_.get(); }

 private:
  absl::Status Create();
  absl::Status Rename();

  std::string path_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  bool named_ = false;  // Whether `temporary_` exists.
  Descriptor fd_;
};

// Whether an OutputFile could open now. It leaves nothing behind.
absl::Status CheckWritable(const std::string& path);

// Open, Append for each part, and Commit.
absl::Status WriteAtomically(const std::string& path,
                             std::span<const std::span<const std::byte>> parts);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_IO_OUTPUT_FILE_H_
