#include "client/formats/io/spool.h"

#include <algorithm>

#include "client/src/status.h"

namespace warpfold::formats {

absl::Status Spool::Append(std::span<const std::byte> bytes) {
  constexpr size_t kTailBytes = 4 << 20;
  if (tail_.size() + bytes.size() > kTailBytes) {
    if (!file_) {
      WARPFOLD_ASSIGN_OR_RETURN(file_, File::Temporary());
    }
    WARPFOLD_RETURN_IF_ERROR(file_->Append(tail_));
    written_ = size();
    tail_.clear();
  }
  tail_.insert(tail_.end(), bytes.begin(), bytes.end());
  return absl::OkStatus();
}

absl::StatusOr<size_t> Spool::ReadAt(int64_t offset, std::span<std::byte> buffer) const {
  size_t count = 0;
  if (offset < written_) {
    WARPFOLD_ASSIGN_OR_RETURN(count, file_->ReadAt(offset, buffer));
    offset += static_cast<int64_t>(count);
  }
  if (offset < written_ || offset >= size()) return count;
  const size_t rest = std::min<size_t>(buffer.size() - count, size() - offset);
  std::copy_n(&tail_[offset - written_], rest, buffer.data() + count);
  return count + rest;
}

absl::Status Track::Store() {
  blocks_.emplace_back(spool_->size(), held_);
  WARPFOLD_RETURN_IF_ERROR(spool_->Append(std::span(tail_).first(held_)));
  held_ = 0;
  return absl::OkStatus();
}

Producer Track::Replay() const {
  return [track = std::make_shared<const Track>(*this),
          next = size_t{0}](std::vector<std::byte>& piece) mutable {
    if (next >= track->blocks_.size()) {
      if (next++ == track->blocks_.size())
        piece.assign(track->tail_.data(), track->tail_.data() + track->held_);
      return absl::OkStatus();
    }
    const auto [offset, size] = track->blocks_[next++];
    piece.resize(size);
    return track->spool_->ReadAt(offset, piece).status();
  };
}

}  // namespace warpfold::formats
