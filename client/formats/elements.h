// The types of the elements in files, which are more than a server takes.

#ifndef WARPFOLD_CLIENT_FORMATS_ELEMENTS_H_
#define WARPFOLD_CLIENT_FORMATS_ELEMENTS_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "warpfold/array.h"

namespace warpfold::formats {

// Small floats that have no DType. They are read as bf16, which holds each of their values. Codes
// of fewer than eight bits fill each byte from its lowest bit.
enum class Encoding : uint8_t {
  kPlain,
  kF4E2M1,
  kF6E2M3,
  kF6E3M2,
  kF8E4M3Fnuz,
  kF8E5M2Fnuz,
  kF8E8M0
};

struct ElementType {
  // What it is read as.
  DType dtype = DType::kF64;
  Encoding encoding = Encoding::kPlain;

  bool operator==(const ElementType&) const = default;
};

constexpr ElementType Encoded(Encoding encoding) { return {DType::kBF16, encoding}; }

// "f32", "f4e2m1" and so on.
std::string_view NameOf(ElementType type);

// The types whose elements share no byte, by name.
std::vector<std::string_view> WholeByteTypeNames();
absl::StatusOr<ElementType> ParseWholeByteType(std::string_view name);

// In a file.
int BitsOf(ElementType type);
// Fails as ByteSize does, and if the array would end inside a byte.
absl::StatusOr<int64_t> StoredBytes(ElementType type, std::span<const int64_t> shape);

// How far apart the values of a float type lie.
struct Spacing {
  // One unit in the last place, at the size of the finite `value`.
  double At(double value) const {
    constexpr uint64_t kExponentBits = uint64_t{0x7ff} << 52;
    const auto power = std::bit_cast<double>(std::bit_cast<uint64_t>(value) & kExponentBits);
    return at_one * std::max(power, least_normal);
  }

  double at_one;
  double least_normal;
};

// Absent for integers and bools.
std::optional<Spacing> SpacingOf(ElementType type);

// Fills `values` from as many elements. T is double, which rounds only integers of 64 bits, or long
// double.
template <typename T>
void Widen(DType dtype, const std::byte* bytes, std::span<T> values);

// Reads the bytes of `codes` as an array of bf16. It can Rewind if they can.
std::unique_ptr<Source> MakeDecodingSource(std::unique_ptr<Source> codes, Encoding encoding,
                                           Shape shape);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_ELEMENTS_H_
