// Scratch space that takes little memory however large it grows.

#ifndef WARPFOLD_CLIENT_FORMATS_IO_SPOOL_H_
#define WARPFOLD_CLIENT_FORMATS_IO_SPOOL_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/io/file.h"
#include "client/formats/io/source.h"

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

// One of any number of runs of records that grow side by side in a spool.
class Track {
 public:
  // It holds about `block_bytes`, and a record, in memory of its own.
  Track(std::shared_ptr<Spool> spool, size_t block_bytes)
      : spool_(std::move(spool)), block_bytes_(block_bytes) {}

  absl::Status Append(std::span<const std::byte> bytes) {
    if (tail_.size() < held_ + bytes.size()) tail_.resize(held_ + bytes.size() + block_bytes_ / 4);
    std::ranges::copy(bytes, tail_.data() + held_);
    held_ += bytes.size();
    return held_ < block_bytes_ ? absl::OkStatus() : Store();
  }

  // Gives the bytes so far, in pieces that split no record.
  Producer Replay() const;

 private:
  absl::Status Store();

  std::shared_ptr<Spool> spool_;
  size_t block_bytes_;
  std::vector<std::pair<int64_t, size_t>> blocks_;  // Their offsets and sizes.
  std::vector<std::byte> tail_;  // It keeps its size, so that a small record is one copy.
  size_t held_ = 0;              // How much of it is in use.
};

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_IO_SPOOL_H_
