// ZIP archives, through libzip. Errors do not name the file.

#ifndef WARPFOLD_CLIENT_FORMATS_IO_ZIP_ARCHIVE_H_
#define WARPFOLD_CLIENT_FORMATS_IO_ZIP_ARCHIVE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/io/file.h"
#include "warpfold/array.h"

namespace warpfold::formats {

inline constexpr int64_t kMaxZipDirectoryBytes = 32 << 20;
inline constexpr int64_t kMaxInflatedBytes = int64_t{16} << 30;

struct ZipMember {
  std::string name;
  int64_t size = 0;  // Once inflated.
  // Why it cannot be read, if it cannot.
  absl::Status status;
};

// Thread-safe. Its sources keep it alive.
class ZipArchive {
 public:
  // `file` has a size.
  static absl::StatusOr<std::shared_ptr<ZipArchive>> Open(std::shared_ptr<File> file);
  virtual ~ZipArchive() = default;

  virtual std::span<const ZipMember> members() const = 0;

  // The bytes of a member whose status is good. Each Read fills its buffer, but for the last. One
  // that reaches the end fails unless the size and the checksum are right.
  virtual absl::StatusOr<std::unique_ptr<Source>> Read(size_t index) = 0;

  // Where in the file the bytes of such a member start. Absent if it is compressed or empty.
  virtual absl::StatusOr<std::optional<int64_t>> Locate(size_t index) = 0;
};

struct NewZipMember {
  std::string name;
  std::vector<std::span<const std::byte>> parts;
};

// Stores one or more members in the empty file `fd`. The same members give the same bytes.
absl::Status WriteZip(int fd, std::span<const NewZipMember> members);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_IO_ZIP_ARCHIVE_H_
