#include "client/formats/io/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <random>
#include <system_error>

#include "client/formats/io/file.h"
#include "client/formats/io/source.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

constexpr std::string_view kAction = "write it";

std::string PathOf(const Descriptor& fd) { return fmt::format("/proc/self/fd/{}", fd.get()); }

}  // namespace

OutputFile::~OutputFile() {
  if (named_) unlink(temporary_.c_str());
}

absl::Status OutputFile::Open(const std::string& path) {
  path_ = path;
  return Labelled(path_, Create());
}

absl::Status OutputFile::Append(std::span<const std::byte> bytes) {
  return Labelled(path_, WriteAll(fd_.get(), bytes, kAction));
}

absl::Status OutputFile::Commit() { return Labelled(path_, Rename()); }

absl::Status OutputFile::Create() {
  target_ = path_;
  std::optional<mode_t> mode;
  if (struct stat info = {}; stat(path_.c_str(), &info) == 0) {
    if (!S_ISREG(info.st_mode)) return Invalid("cannot write it: it is not a regular file");
    if (access(path_.c_str(), W_OK) != 0) return Failed(kAction);
    std::error_code error;
    target_ = std::filesystem::canonical(path_, error);
    if (error) return Invalid("cannot write it: {}", error.message());
    mode = info.st_mode & ACCESSPERMS;
  } else if (errno != ENOENT) {
    return Failed(kAction);
  }
  const std::filesystem::path folder = target_.has_parent_path() ? target_.parent_path() : ".";
  std::random_device random;
  temporary_ = folder / fmt::format(".warpfold-{:08x}{:08x}", random(), random());
  fd_ = Descriptor(
      open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode.value_or(DEFFILEMODE)));
  // Some file systems have no nameless files, and naming one takes /proc.
  if (fd_.get() < 0 || access(PathOf(fd_).c_str(), F_OK) != 0) {
    const int fd = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                        mode.value_or(DEFFILEMODE));
    if (fd < 0) return Failed(kAction);
    fd_ = Descriptor(fd);
    named_ = true;
  }
  // The umask has taken its part. A file system without permissions refuses, which is no harm.
  if (mode) fchmod(fd_.get(), *mode);
  return absl::OkStatus();
}

absl::Status OutputFile::Rename() {
  if (fsync(fd_.get()) != 0) return Failed(kAction);
  const std::string nameless = PathOf(fd_);
  if (!named_ &&
      linkat(AT_FDCWD, nameless.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    return Failed(kAction);
  }
  named_ = rename(temporary_.c_str(), target_.c_str()) != 0;
  return named_ ? Failed(kAction) : absl::OkStatus();
}

absl::Status CheckWritable(const std::string& path) { return OutputFile().Open(path); }

absl::Status WriteAtomically(const std::string& path,
                             std::span<const std::span<const std::byte>> parts) {
  OutputFile file;
  WARPFOLD_RETURN_IF_ERROR(file.Open(path));
  for (const std::span<const std::byte> part : parts) WARPFOLD_RETURN_IF_ERROR(file.Append(part));
  return file.Commit();
}

}  // namespace warpfold::formats
