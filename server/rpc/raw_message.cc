#include "server/rpc/raw_message.h"

#include <algorithm>
#include <cstring>

namespace warpfold::rpc {

RawMessage::RawMessage(const grpc::ByteBuffer& bytes) {
  if (!bytes.Dump(&slices_).ok()) slices_.clear();
  ends_.reserve(slices_.size());
  int64_t end = 0;
  for (const grpc::Slice& slice : slices_) ends_.push_back(end += std::ssize(slice));
}

engine::Payload RawMessage::payload() {
  if (slices_.empty()) return {};
  if (slices_.size() > 1) return {core::Data::From(*this), ends_.back()};
  return std::as_bytes(std::span(slices_[0].begin(), slices_[0].size()));
}

void RawMessage::Read(int64_t offset, std::span<std::byte> to) {
  for (auto i = std::ranges::upper_bound(ends_, offset) - ends_.begin(); !to.empty(); ++i) {
    const int64_t left = ends_[i] - offset;
    const int64_t size = std::min(left, std::ssize(to));
    std::memcpy(to.data(), slices_[i].end() - left, size);
    offset += size;
    to = to.subspan(size);
  }
}

}  // namespace warpfold::rpc
