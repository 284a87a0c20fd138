#include "client/formats/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <random>
#include <system_error>

#include "client/formats/file.h"
#include "client/formats/file_source.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

constexpr std::string_view kAction = "write it";

// The file that will take the place of another. It is removed unless it has.
class Replacement {
 public:
  Replacement() = default;
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement() {
    if (fd_.get() >= 0) unlink(temporary_.c_str());
  }

  absl::Status Open(const std::string& path) {
    target_ = path;
    std::optional<mode_t> mode;
    if (struct stat info = {}; stat(path.c_str(), &info) == 0) {
      if (!S_ISREG(info.st_mode)) return Invalid("cannot write it: it is not a regular file");
      if (access(path.c_str(), W_OK) != 0) return Failed(kAction);
      std::error_code error;
      target_ = std::filesystem::canonical(path, error);
      if (error) return Invalid("cannot write it: {}", error.message());
      mode = info.st_mode & ACCESSPERMS;
    } else if (errno != ENOENT) {
      return Failed(kAction);
    }
    std::random_device random;
    temporary_ = target_.parent_path() / fmt::format(".warpfold-{:08x}{:08x}", random(), random());
    const int fd = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                        mode.value_or(DEFFILEMODE));
    if (fd < 0) return Failed(kAction);
    fd_ = Descriptor(fd);
    // The umask has taken its part. A file system without permissions refuses, which is no harm.
    if (mode) fchmod(fd, *mode);
    return absl::OkStatus();
  }

  absl::Status Commit(std::span<const std::span<const std::byte>> parts) {
    for (const std::span<const std::byte> part : parts) {
      WARPFOLD_TRY(WriteAll(fd_.get(), part, kAction));
    }
    if (fsync(fd_.get()) != 0 || rename(temporary_.c_str(), target_.c_str()) != 0) {
      return Failed(kAction);
    }
    fd_ = Descriptor();
    return absl::OkStatus();
  }

 private:
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  Descriptor fd_;
};

}  // namespace

absl::Status CheckWritable(const std::string& path) {
  return Labelled(path, Replacement().Open(path));
}

absl::Status WriteAtomically(const std::string& path,
                             std::span<const std::span<const std::byte>> parts) {
  Replacement replacement;
  WARPFOLD_TRY(Labelled(path, replacement.Open(path)));
  return Labelled(path, replacement.Commit(parts));
}

}  // namespace warpfold::formats
