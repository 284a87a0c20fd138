// Files and pipes behind one interface. Errors do not name the file; the callers add that.

#ifndef WARPFOLD_CLIENT_FORMATS_IO_FILE_H_
#define WARPFOLD_CLIENT_FORMATS_IO_FILE_H_

#include <sys/stat.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "warpfold/array.h"

namespace warpfold::formats {

// Owns a file descriptor; -1 is none.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }

 private:
  int fd_;
};

// "cannot ACTION", with the reason that errno gives.
absl::Status Failed(std::string_view action);

// Its error is that of Failed(action).
absl::Status WriteAll(int fd, std::span<const std::byte> bytes, std::string_view action);

// Whether `path` is "-" or "/dev/stdin".
bool IsStandardInput(const std::string& path);

// Bytes to read, counted from where the file stood when it was opened. A read fails once the file
// has been written to. Many threads may call ReadAt and the checks on a file that has a size();
// nothing else is thread-safe.
class File {
 public:
  static absl::StatusOr<std::shared_ptr<File>> Open(const std::string& path);

  // An empty temporary file with no name, to Append to.
  static absl::StatusOr<std::shared_ptr<File>> Temporary();
  absl::Status Append(std::span<const std::byte> bytes);

  // A temporary file that holds the rest of `source`.
  static absl::StatusOr<std::shared_ptr<File>> CopyOf(Source& source);

  // Absent for a pipe, which can be read only once, from front to back.
  std::optional<int64_t> size() const { return size_; }

  // Absolute and with no links. Absent unless it is a regular file that was opened by its name.
  const std::optional<std::string>& real_path() const { return real_path_; }

  // Whether it is the regular file that `other` describes.
  bool Is(const struct stat& other) const;

  // What tells a file that has a real_path() from any that may take its name later.
  int64_t change_time_ns() const;

  // Fails if it has been written to since it was opened. To rename or delete it does no harm.
  absl::Status CheckUnchanged() const;

  // The first `count` bytes, or all if there are fewer. They are kept, so that a pipe can give them
  // again, and are valid until the next Peek. A pipe must not yet have been read past them.
  absl::StatusOr<std::span<const std::byte>> Peek(size_t count);

  // Fills `buffer` from `offset` on. Returns how many bytes it read: fewer only at the end.
  absl::StatusOr<size_t> ReadAt(int64_t offset, std::span<std::byte> buffer);

  // Fails unless the file has exactly `expected` bytes. It reads a pipe to its end.
  absl::Status CheckSize(int64_t expected);

  // Turns a pipe, which must only have been peeked at, into a temporary file with its content. That
  // must have `expected` bytes, if given.
  absl::Status KeepPipe(std::optional<int64_t> expected);

  // Maps the whole file, which must have `expected` bytes, more than none. A pipe is kept first.
  absl::StatusOr<std::shared_ptr<const std::byte>> Map(int64_t expected);

 private:
  explicit File(Descriptor fd) : fd_(std::move(fd)) {}

  absl::StatusOr<size_t> Fill(int64_t offset, std::span<std::byte> buffer);
  absl::Status SkipTo(int64_t offset);

  Descriptor fd_;
  std::optional<int64_t> size_;
  std::optional<std::string> real_path_;
  std::optional<struct stat> opened_;  // Of a regular file.
  int64_t start_ = 0;                  // Where a regular file stood when it was opened.
  int64_t consumed_ = 0;               // How far a pipe has been read.
  std::vector<std::byte> peeked_;
};

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_IO_FILE_H_
