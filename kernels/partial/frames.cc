#include "kernels/partial/frames.h"

#include <zlib.h>

#include <algorithm>
#include <utility>

#include "kernels/partial/bytes.h"
#include "kernels/reducers/errors.h"

namespace warpfold::partial {
namespace {

using core::Invalid;

constexpr std::string_view kMagic = "WFSTATE\x01";  // The last byte is the version.
constexpr int kLengthBytes = 4;
constexpr int kChecksumBytes = 4;

// A checksum runs on from frame to frame, so it also shows one that is lost or out of place.
uint32_t Extend(uint32_t checksum, std::string_view bytes) {
  return static_cast<uint32_t>(
      crc32_z(checksum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

}  // namespace

FrameWriter::FrameWriter() : bytes_(kMagic), checksum_(Extend(0, kMagic)) {}

void FrameWriter::Add(std::string_view payload) {
  const size_t start = bytes_.size();
  PutFixed(payload.size(), kLengthBytes, bytes_);
  bytes_.append(payload);
  checksum_ = Extend(checksum_, std::string_view(bytes_).substr(start));
  PutFixed(checksum_, kChecksumBytes, bytes_);
}

std::string FrameWriter::Take() { return std::exchange(bytes_, {}); }

bool FrameReader::Fill(size_t size, std::string_view& bytes) {
  const size_t count = std::min(size - buffer_.size(), bytes.size());
  buffer_.append(bytes.substr(0, count));
  bytes.remove_prefix(count);
  return buffer_.size() == size;
}

absl::StatusOr<std::optional<std::string_view>> FrameReader::Next(std::string_view& bytes) {
  if (expected_ == Piece::kMagic) {
    if (!Fill(kMagic.size(), bytes)) return std::nullopt;
    if (!buffer_.starts_with(kMagic.substr(0, kMagic.size() - 1))) {
      return Invalid("it does not begin as a Warpfold state does");
    }
    if (buffer_ != kMagic) {
      return Invalid("it is of version %d, and this server reads only version %d",
                     static_cast<uint8_t>(buffer_.back()), static_cast<uint8_t>(kMagic.back()));
    }
    checksum_ = Extend(0, kMagic);
    buffer_.clear();
    expected_ = Piece::kLength;
  }
  if (expected_ == Piece::kLength) {
    if (!Fill(kLengthBytes, bytes)) return std::nullopt;
    length_ = ByteReader(buffer_).Fixed(kLengthBytes);
    if (length_ > kMaxPayloadBytes)
      return Invalid("it is damaged: a frame claims %d bytes", length_);
    expected_ = Piece::kPayload;
  }
  if (!Fill(kLengthBytes + length_ + kChecksumBytes, bytes)) return std::nullopt;
  frame_ = std::exchange(buffer_, {});
  ByteReader reader(frame_);
  const std::string_view checked = reader.Bytes(kLengthBytes + length_);
  checksum_ = Extend(checksum_, checked);
  if (reader.Fixed(kChecksumBytes) != checksum_)
    return Invalid("it is damaged: a checksum is wrong");
  expected_ = length_ == 0 ? Piece::kMagic : Piece::kLength;
  return checked.substr(kLengthBytes);
}

}  // namespace warpfold::partial
