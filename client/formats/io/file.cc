#include "client/formats/io/file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <system_error>

#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

constexpr int64_t kCopyBytes = 256 << 10;

std::string TemporaryFolder() {
  const char* folder = std::getenv("TMPDIR");
  return folder != nullptr && *folder != 0 ? folder : "/tmp";
}

// Absent if `path` no longer leads to the file of `info`, as /dev/fd/3 may not.
std::optional<std::string> RealPath(const std::string& path, const struct stat& info) {
  std::error_code error;
  std::string real = std::filesystem::canonical(path, error);
  struct stat found = {};
  const bool same = !error && stat(real.c_str(), &found) == 0 && found.st_dev == info.st_dev &&
                    found.st_ino == info.st_ino;
  return same ? std::optional(std::move(real)) : std::nullopt;
}

int64_t Nanoseconds(const timespec& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

}  // namespace

// Whatever keeps a file from being read or written is the caller's input, so it is all one code.
absl::Status Failed(std::string_view action) {
  return Invalid("cannot {}: {}", action, std::generic_category().message(errno));
}

absl::Status WriteAll(int fd, std::span<const std::byte> bytes, std::string_view action) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno == EAGAIN) {  // Whoever made the pipe left it non-blocking.
      pollfd writable = {.fd = fd, .events = POLLOUT};
      poll(&writable, 1, -1);
    } else if (written < 0 && errno != EINTR) {
      return Failed(action);
    }
    bytes = bytes.subspan(std::max<ssize_t>(written, 0));
  }
  return absl::OkStatus();
}

bool IsStandardInput(const std::string& path) { return path == "-" || path == "/dev/stdin"; }

absl::StatusOr<std::shared_ptr<File>> File::Open(const std::string& path) {
  Descriptor fd(IsStandardInput(path) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                      : open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  struct stat info = {};
  if (fd.get() < 0 || fstat(fd.get(), &info) != 0) return Failed("open it");
  if (S_ISDIR(info.st_mode)) return Invalid("it is a folder, not a file");
  if (isatty(fd.get()) == 1) return Invalid("it is a terminal; pipe or redirect an array to it");
  std::shared_ptr<File> file(new File(std::move(fd)));
  // The files under /proc claim to be empty, so an empty file is read like a pipe.
  if (S_ISREG(info.st_mode) && info.st_size > 0) {
    file->start_ = std::clamp<int64_t>(lseek(file->fd_.get(), 0, SEEK_CUR), 0, info.st_size);
    file->size_ = info.st_size - file->start_;
    file->opened_ = info;
    if (!IsStandardInput(path) && file->start_ == 0) file->real_path_ = RealPath(path, info);
  }
  return file;
}

absl::StatusOr<std::shared_ptr<File>> File::Temporary() {
  const std::string action = "make a temporary file in " + TemporaryFolder();
  std::string path = TemporaryFolder() + "/warpfold-XXXXXX";
  Descriptor fd(mkostemp(path.data(), O_CLOEXEC));
  if (fd.get() < 0) return Failed(action);
  unlink(path.c_str());
  std::shared_ptr<File> file(new File(std::move(fd)));
  file->size_ = 0;
  return file;
}

absl::Status File::Append(std::span<const std::byte> bytes) {
  WARPFOLD_RETURN_IF_ERROR(
      WriteAll(fd_.get(), bytes, "write a temporary file in " + TemporaryFolder()));
  *size_ += std::ssize(bytes);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<File>> File::CopyOf(Source& source) {
  WARPFOLD_ASSIGN_OR_RETURN(std::shared_ptr<File> file, Temporary());
  std::vector<std::byte> buffer(kCopyBytes);
  while (true) {
    WARPFOLD_ASSIGN_OR_RETURN(const size_t count, source.Read(buffer));
    if (count == 0) return file;
    WARPFOLD_RETURN_IF_ERROR(file->Append(std::span(buffer).first(count)));
  }
}

bool File::Is(const struct stat& other) const {
  return opened_ && opened_->st_dev == other.st_dev && opened_->st_ino == other.st_ino;
}

int64_t File::change_time_ns() const { return Nanoseconds(opened_->st_ctim); }

// A write sets the time before it changes a byte, so a look after each read misses none.
absl::Status File::CheckUnchanged() const {
  if (!opened_) return absl::OkStatus();
  struct stat now = {};
  if (fstat(fd_.get(), &now) != 0) return Failed("read it");
  if (now.st_size == opened_->st_size &&
      Nanoseconds(now.st_mtim) == Nanoseconds(opened_->st_mtim)) {
    return absl::OkStatus();
  }
  return Invalid("it {} while it was being read",
                 now.st_size < opened_->st_size ? "was truncated" : "changed");
}

// Reads from the descriptor. For a pipe, `offset` is where it stands.
absl::StatusOr<size_t> File::Fill(int64_t offset, std::span<std::byte> buffer) {
  size_t filled = 0;
  while (filled < buffer.size()) {
    const std::span<std::byte> rest = buffer.subspan(filled);
    const ssize_t count = size_ ? pread(fd_.get(), rest.data(), rest.size(),
                                        start_ + offset + static_cast<int64_t>(filled))
                                : read(fd_.get(), rest.data(), rest.size());
    if (count == 0) break;
    if (count > 0) {
      filled += count;
      if (!size_) consumed_ += count;
    } else if (errno == EAGAIN) {  // Whoever made the pipe left it non-blocking.
      pollfd readable = {.fd = fd_.get(), .events = POLLIN};
      poll(&readable, 1, -1);
    } else if (errno != EINTR) {
      return Failed("read it");
    }
  }
  WARPFOLD_RETURN_IF_ERROR(CheckUnchanged());
  return filled;
}

absl::Status File::SkipTo(int64_t offset) {
  if (offset < consumed_) return Invalid("a pipe can be read only once");
  std::vector<std::byte> scratch(std::min(offset - consumed_, kCopyBytes));
  while (consumed_ < offset) {
    scratch.resize(std::min(offset - consumed_, kCopyBytes));
    WARPFOLD_ASSIGN_OR_RETURN(const size_t count, Fill(consumed_, scratch));
    if (count < scratch.size()) break;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::span<const std::byte>> File::Peek(size_t count) {
  if (const size_t held = peeked_.size(); count > held) {
    peeked_.resize(count);
    const absl::StatusOr<size_t> added =
        Fill(static_cast<int64_t>(held), std::span(peeked_).subspan(held));
    peeked_.resize(held + added.value_or(0));
    WARPFOLD_RETURN_IF_ERROR(added.status());
  }
  return std::span<const std::byte>(peeked_).first(std::min(count, peeked_.size()));
}

absl::StatusOr<size_t> File::ReadAt(int64_t offset, std::span<std::byte> buffer) {
  size_t copied = 0;
  if (offset < std::ssize(peeked_)) {
    copied = std::min<size_t>(buffer.size(), peeked_.size() - offset);
    std::copy_n(peeked_.begin() + offset, copied, buffer.begin());
    offset += static_cast<int64_t>(copied);
  }
  if (copied == buffer.size()) return copied;
  if (!size_) WARPFOLD_RETURN_IF_ERROR(SkipTo(offset));
  WARPFOLD_ASSIGN_OR_RETURN(const size_t filled, Fill(offset, buffer.subspan(copied)));
  return copied + filled;
}

absl::Status File::CheckSize(int64_t expected) {
  int64_t actual = 0;
  if (size_) {
    WARPFOLD_RETURN_IF_ERROR(CheckUnchanged());
    actual = *size_;
  } else {
    if (consumed_ < expected) WARPFOLD_RETURN_IF_ERROR(SkipTo(expected));
    std::byte extra{};
    WARPFOLD_RETURN_IF_ERROR(Fill(consumed_, {&extra, 1}).status());
    actual = consumed_;
  }
  if (actual < expected) {
    return Invalid("it is truncated: it has {} bytes, but its shape and type need {}", actual,
                   expected);
  }
  if (actual > expected) {
    return Invalid("it is too long: it has {}{} bytes, but its shape and type need {}",
                   size_ ? "" : "at least ", actual, expected);
  }
  return absl::OkStatus();
}

absl::Status File::KeepPipe(std::optional<int64_t> expected) {
  if (size_) return absl::OkStatus();
  WARPFOLD_ASSIGN_OR_RETURN(const std::shared_ptr<File> copy, Temporary());
  const int64_t limit = expected.value_or(std::numeric_limits<int64_t>::max());
  std::vector<std::byte> buffer;
  for (int64_t offset = 0; offset < limit; offset += kCopyBytes) {
    buffer.resize(std::min(limit - offset, kCopyBytes));
    WARPFOLD_ASSIGN_OR_RETURN(const size_t count, ReadAt(offset, buffer));
    WARPFOLD_RETURN_IF_ERROR(copy->Append(std::span(buffer).first(count)));
    if (count < buffer.size()) break;
  }
  if (expected) WARPFOLD_RETURN_IF_ERROR(CheckSize(*expected));
  fd_ = std::move(copy->fd_);
  size_ = copy->size_;
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const std::byte>> File::Map(int64_t expected) {
  WARPFOLD_RETURN_IF_ERROR(size_ ? CheckSize(expected) : KeepPipe(expected));
  const size_t length = start_ + expected;
  void* address = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, fd_.get(), 0);
  if (address == MAP_FAILED) return Failed("map it");
  return std::shared_ptr<const std::byte>(
      static_cast<const std::byte*>(address) + start_,
      [address, length](const std::byte*) { munmap(address, length); });
}

}  // namespace warpfold::formats
