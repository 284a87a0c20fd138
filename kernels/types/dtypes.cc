#include "kernels/types/dtypes.h"

#include <algorithm>
#include <bit>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "kernels/types/invalid.h"
#include "kernels/types/names.h"

namespace warpfold {

using core::Info;
using core::Invalid;

static_assert(std::endian::native == std::endian::little, "memory is sent and saved as it is");
static_assert(std::ranges::all_of(core::kDTypes, [](const core::DTypeInfo& row) {
  return Info(row.dtype).name == row.name;
}));

size_t SizeOf(DType dtype) { return core::IsKnown(dtype) ? Info(dtype).bytes : 0; }

std::string_view Name(DType dtype) { return core::IsKnown(dtype) ? Info(dtype).name : "unknown"; }

absl::StatusOr<DType> ParseDType(std::string_view name) {
  std::vector<std::string_view> names;
  for (const core::DTypeInfo& row : core::kDTypes) {
    if (row.name == name) return row.dtype;
    names.push_back(row.name);
  }
  return Invalid("unknown element type '%s'; choose from %s", std::string(name),
                 core::ListNames(names));
}

std::string ToString(const Shape& shape) { return "[" + absl::StrJoin(shape, ", ") + "]"; }

absl::StatusOr<int64_t> ByteSize(DType dtype, std::span<const int64_t> shape) {
  auto bytes = static_cast<int64_t>(SizeOf(dtype));
  if (bytes == 0) return Invalid("unknown element type %d", static_cast<int>(dtype));
  for (const int64_t extent : shape) {
    // A zero extent does not excuse the others, so that every stride fits too.
    if (extent < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes)) {
      return Invalid("shape %s %s", ToString({shape.begin(), shape.end()}),
                     extent < 0 ? "has a negative extent" : "is too large");
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

}  // namespace warpfold
