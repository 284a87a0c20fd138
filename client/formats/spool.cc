#include "client/formats/spool.h"

#include <algorithm>

#include "client/src/status.h"

namespace warpfold::formats {

absl::Status Spool::Append(std::span<const std::byte> bytes) {
  constexpr size_t kTailBytes = 4 << 20;
  if (tail_.size() + bytes.size() > kTailBytes) {
    if (!file_) {
      WARPFOLD_TRY_ASSIGN(file_, File::Temporary());
    }
    WARPFOLD_TRY(file_->Append(tail_));
    written_ = size();
    tail_.clear();
  }
  tail_.insert(tail_.end(), bytes.begin(), bytes.end());
  return absl::OkStatus();
}

absl::StatusOr<size_t> Spool::ReadAt(int64_t offset, std::span<std::byte> buffer) const {
  size_t count = 0;
  if (offset < written_) {
    WARPFOLD_TRY_ASSIGN(count, file_->ReadAt(offset, buffer));
    offset += static_cast<int64_t>(count);
  }
  if (offset < written_ || offset >= size()) return count;
  const size_t rest = std::min<size_t>(buffer.size() - count, size() - offset);
  std::ranges::copy(std::span(tail_).subspan(offset - written_, rest),
                    buffer.subspan(count).begin());
  return count + rest;
}

}  // namespace warpfold::formats
