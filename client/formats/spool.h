// Scratch space that takes little memory however large it grows.

#ifndef WARPFOLD_CLIENT_FORMATS_SPOOL_H_
#define WARPFOLD_CLIENT_FORMATS_SPOOL_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/file.h"

namespace warpfold::formats {

// Keeps its last few MiB in memory and the rest in a temporary file, so a small one needs no disk.
// Many threads may read it while none appends.
class Spool {
 public:
  int64_t size() const { return written_ + std::ssize(tail_); }

  absl::Status Append(std::span<const std::byte> bytes);

  // As File::ReadAt.
  absl::StatusOr<size_t> ReadAt(int64_t offset, std::span<std::byte> buffer) const;

 private:
  std::shared_ptr<File> file_;
  int64_t written_ = 0;
  std::vector<std::byte> tail_;
};

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_SPOOL_H_
