// Bytes that a caller has sent.

#ifndef WARPFOLD_SERVER_ENGINE_PAYLOAD_H_
#define WARPFOLD_SERVER_ENGINE_PAYLOAD_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/backend/data.h"

namespace warpfold::engine {

using Bytes = std::span<const std::byte>;

// A view of host memory: in one piece, or behind a reader that gathers the pieces it arrived in.
class Payload {
 public:
  Payload() = default;
  Payload(core::Data data, int64_t size) : data_(data), size_(size) {}
  // NOLINTNEXTLINE(google-explicit-constructor)
  Payload(Bytes bytes) : Payload(bytes.data(), std::ssize(bytes)) {}

  core::Data data() const { return data_; }
  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  // These take ranges that lie within it.
  Payload Part(int64_t start, int64_t size) const { return {data_ + start, size}; }
  Payload From(int64_t start) const { return Part(start, size_ - start); }

  // `to` has room for all of it.
  void CopyTo(void* to) const {
    data_.CopyTo({static_cast<std::byte*>(to), static_cast<size_t>(size_)});
  }

  std::vector<std::byte> Copy() const {
    std::vector<std::byte> bytes(size_);
    CopyTo(bytes.data());
    return bytes;
  }

 private:
  core::Data data_;
  int64_t size_ = 0;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_PAYLOAD_H_
