#include "warpfold/array.h"

#include <algorithm>
#include <array>
#include <bit>

#include "absl/strings/str_join.h"
#include "client/src/names.h"
#include "client/src/status.h"

namespace warpfold {
namespace {

using internal::Invalid;

static_assert(std::endian::native == std::endian::little, "memory is sent as it is");

struct DTypeInfo {
  std::string_view name;
  size_t size;
};

// In the order of the enum.
constexpr auto kDTypes = std::to_array<DTypeInfo>({{"bool", 1},
                                                   {"i8", 1},
                                                   {"i16", 2},
                                                   {"i32", 4},
                                                   {"i64", 8},
                                                   {"u8", 1},
                                                   {"u16", 2},
                                                   {"u32", 4},
                                                   {"u64", 8},
                                                   {"f8e4m3", 1},
                                                   {"f8e5m2", 1},
                                                   {"f16", 2},
                                                   {"bf16", 2},
                                                   {"f32", 4},
                                                   {"f64", 8}});

DTypeInfo Info(DType dtype) {
  const size_t index = static_cast<size_t>(dtype) - 1;
  return index < kDTypes.size() ? kDTypes[index] : DTypeInfo{"unknown", 0};
}

}  // namespace

size_t SizeOf(DType dtype) { return Info(dtype).size; }

std::string_view Name(DType dtype) { return Info(dtype).name; }

absl::StatusOr<DType> ParseDType(std::string_view name) {
  std::vector<std::string_view> names;
  for (const DTypeInfo& info : kDTypes) {
    names.push_back(info.name);
    if (info.name == name) return static_cast<DType>(names.size());
  }
  return Invalid("unknown element type '{}'; choose from {}", name, internal::ListNames(names));
}

std::string ToString(const Shape& shape) { return "[" + absl::StrJoin(shape, ", ") + "]"; }

absl::StatusOr<int64_t> ByteSize(DType dtype, std::span<const int64_t> shape) {
  auto bytes = static_cast<int64_t>(SizeOf(dtype));
  if (bytes == 0) return Invalid("unknown element type {}", static_cast<int>(dtype));
  for (const int64_t extent : shape) {
    // A zero extent does not excuse the others, so that every stride fits too.
    if (extent < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes)) {
      return Invalid("shape {} {}", ToString({shape.begin(), shape.end()}),
                     extent < 0 ? "has a negative extent" : "is too large");
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

}  // namespace warpfold
