// The numbers and names that states are made of.

#ifndef WARPFOLD_KERNELS_PARTIAL_BYTES_H_
#define WARPFOLD_KERNELS_PARTIAL_BYTES_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace warpfold::partial {

inline void PutVarint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out.push_back(static_cast<char>(value | 0x80));
  out.push_back(static_cast<char>(value));
}

inline void PutSigned(int64_t value, std::string& out) {
  PutVarint(static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63), out);
}

inline void PutFixed(uint64_t value, int bytes, std::string& out) {
  for (int i = 0; i < bytes; ++i) out.push_back(static_cast<char>(value >> (8 * i)));
}

inline void PutName(std::string_view name, std::string& out) {
  PutVarint(name.size(), out);
  out.append(name);
}

// Once a value is cut short or malformed, ok() is false, and every value is zero or empty.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  std::string_view rest() const { return rest_; }

  std::string_view Bytes(uint64_t count) {
    if (count > rest_.size()) count = Fail();
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  // Only the shortest form is valid.
  uint64_t Varint() {
    uint64_t value = 0;
    for (int shift = 0; !rest_.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(Bytes(1)[0]);
      if ((shift == 63 && byte > 1) || (shift > 0 && byte == 0)) break;
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    return Fail();
  }

  // A varint from 0 to `most`.
  int64_t Size(int64_t most = INT64_MAX) {
    const uint64_t value = Varint();
    return static_cast<int64_t>(std::cmp_less_equal(value, most) ? value : Fail());
  }

  int64_t Signed() {
    const uint64_t value = Varint();
    return static_cast<int64_t>(value >> 1 ^ (0 - (value & 1)));
  }

  uint64_t Fixed(int count) {
    const std::string_view bytes = Bytes(count);
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size(); ++i) {
      value |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
    }
    return value;
  }

  std::string_view Name() { return Bytes(Varint()); }

 private:
  uint64_t Fail() {
    ok_ = false;
    rest_ = {};
    return 0;
  }

  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace warpfold::partial

#endif  // WARPFOLD_KERNELS_PARTIAL_BYTES_H_
