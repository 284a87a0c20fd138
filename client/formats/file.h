// Files and pipes behind one interface. Errors do not name the file; the callers add that.

#ifndef WARPFOLD_CLIENT_FORMATS_FILE_H_
#define WARPFOLD_CLIENT_FORMATS_FILE_H_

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

// Bytes to read, counted from where the file stood when it was opened. Not thread-safe.
class File {
 public:
  static absl::StatusOr<std::shared_ptr<File>> Open(const std::string& path);

  // A temporary file with no name, which holds the rest of `source`.
  static absl::StatusOr<std::shared_ptr<File>> CopyOf(Source& source);

  // Absent for a pipe, which can be read only once, from front to back.
  std::optional<int64_t> size() const { return size_; }

  // The first `count` bytes, or all if there are fewer. They are kept, so that a pipe can give them
  // again, and are valid until the next Peek. A pipe must not yet have been read past them.
  absl::StatusOr<std::span<const std::byte>> Peek(size_t count);

  // Fills `buffer` from `offset` on. Returns how many bytes it read: fewer only at the end.
  absl::StatusOr<size_t> ReadAt(int64_t offset, std::span<std::byte> buffer);

  // Fails unless the file has exactly `expected` bytes. It reads a pipe to its end.
  absl::Status CheckSize(int64_t expected);

  // Maps the whole file, which must have `expected` bytes, more than none. A pipe, which must only
  // have been peeked at, is first copied to a temporary file with no name.
  absl::StatusOr<std::shared_ptr<const std::byte>> Map(int64_t expected);

 private:
  explicit File(Descriptor fd) : fd_(std::move(fd)) {}

  absl::StatusOr<size_t> Fill(int64_t offset, std::span<std::byte> buffer);
  absl::Status SkipTo(int64_t offset);
  absl::Status Spool(int64_t limit);

  Descriptor fd_;
  std::optional<int64_t> size_;
  int64_t start_ = 0;     // Where a regular file stood when it was opened.
  int64_t consumed_ = 0;  // How far a pipe has been read.
  std::vector<std::byte> peeked_;
};

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_FILE_H_
