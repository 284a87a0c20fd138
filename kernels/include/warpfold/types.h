// Element types, shapes and groupings. The client and the compute library share them.

#ifndef WARPFOLD_KERNELS_INCLUDE_WARPFOLD_TYPES_H_
#define WARPFOLD_KERNELS_INCLUDE_WARPFOLD_TYPES_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"

namespace warpfold {

// The type of an array's elements. The numbers are those of the wire API.
enum class DType : uint8_t {
  kBool = 1,  // One byte; any non-zero byte is 1.
  kI8,
  kI16,
  kI32,
  kI64,
  kU8,
  kU16,
  kU32,
  kU64,
  kF8E4M3,  // The finite-only "fn" form.
  kF8E5M2,
  kF16,
  kBF16,
  kF32,
  kF64,
};

// The bytes in one element; 0 for a value that is not a DType.
size_t SizeOf(DType dtype);

// "f32", "bf16" and so on. ParseDType is the inverse.
std::string_view Name(DType dtype);
absl::StatusOr<DType> ParseDType(std::string_view name);

// The extent of each axis. No axes means one element.
using Shape = std::vector<int64_t>;

// As the first extent of a shape that allows it: "as many rows as the data holds".
inline constexpr int64_t kUnknownLength = -1;

// "[2, 3]".
std::string ToString(const Shape& shape);

// The size of an array's data. Fails if an extent is negative or the size overflows 63 bits.
absl::StatusOr<int64_t> ByteSize(DType dtype, std::span<const int64_t> shape);

// The C++ types that have a DType. Plain char has none, since its sign depends on the platform.
template <typename T>
concept Element = (std::integral<T> && !std::same_as<T, char> && sizeof(T) <= 8) ||
                  std::same_as<T, float> || std::same_as<T, double>;

template <Element T>
constexpr DType DTypeOf() {
  if (std::same_as<T, bool>) return DType::kBool;
  if (std::floating_point<T>) return sizeof(T) == 4 ? DType::kF32 : DType::kF64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? DType::kI8 : DType::kU8;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? DType::kI16 : DType::kU16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? DType::kI32 : DType::kU32;
  return std::is_signed_v<T> ? DType::kI64 : DType::kU64;
}

// Reduces these axes. Negative ones count from the end. A result has the other axes, and positions
// count in C order over the reduced ones.
struct ByAxes {
  std::vector<int64_t> axes;
};

// Runs of `size` elements in C order; the last may be short. A result has one axis, and positions
// count in C order over the input.
struct ByBlock {
  int64_t size = 0;
};

// A bound of a filter, or none. It is compared exactly with values of any type.
using Bound = std::variant<std::monostate, double, int64_t>;

// Asks for the exact state in place of the results, and says which part of a whole array the input
// is. docs/states.md has the rules for each grouping.
struct Partial {
  // The whole array's shape, of the input's rank. If absent, the input is the whole.
  std::optional<Shape> global_shape;
  // The index in the whole of the input's first element, on each axis. If empty, zeros.
  std::vector<int64_t> origin;
};

}  // namespace warpfold

#endif  // WARPFOLD_KERNELS_INCLUDE_WARPFOLD_TYPES_H_
