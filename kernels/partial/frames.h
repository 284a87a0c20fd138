// The outer form of a state: a magic number, then frames that each carry a checksum.

#ifndef WARPFOLD_KERNELS_PARTIAL_FRAMES_H_
#define WARPFOLD_KERNELS_PARTIAL_FRAMES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace warpfold::partial {

inline constexpr size_t kMaxPayloadBytes = 128 << 10;

// Writes one state.
class FrameWriter {
 public:
  FrameWriter();

  // An empty payload ends the state.
  void Add(std::string_view payload);

  // The bytes that have not been taken yet.
  size_t size() const { return bytes_.size(); }
  std::string Take();

 private:
  std::string bytes_;
  uint32_t checksum_;
};

// Reads states that lie end to end. It holds one frame at most.
class FrameReader {
 public:
  // Consumes bytes up to the end of a frame, and gives its payload, which lasts until the next
  // call. Gives none if they run out first. Fails with INVALID_ARGUMENT.
  absl::StatusOr<std::optional<std::string_view>> Next(std::string_view& bytes);

  // Whether it has consumed only a part of a state.
  bool midway() const { return expected_ != Piece::kMagic || !buffer_.empty(); }

 private:
  enum class Piece : uint8_t { kMagic, kLength, kPayload };

  // Whether the buffer has reached this size.
  bool Fill(size_t size, std::string_view& bytes);

  Piece expected_ = Piece::kMagic;
  std::string buffer_;
  std::string frame_;
  size_t length_ = 0;
  uint32_t checksum_ = 0;
};

}  // namespace warpfold::partial

#endif  // WARPFOLD_KERNELS_PARTIAL_FRAMES_H_
