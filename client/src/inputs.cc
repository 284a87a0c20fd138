#include "client/src/inputs.h"

#include <string>

#include "client/src/status.h"

namespace warpfold::internal {
namespace {

// Checks a Source that has given `bytes` so far against its shape.
absl::Status CheckLength(const Input& input, size_t bytes, bool ended) {
  const DType dtype = TypeOf(input);
  const Shape& shape = ShapeOf(input);
  if (HasUnknownLength(input)) {
    WARPFOLD_TRY_ASSIGN(const size_t row, ByteSize(dtype, std::span(shape).subspan(1)));
    if (!ended || bytes == 0 || (row != 0 && bytes % row == 0)) return absl::OkStatus();
    return Invalid("the data ends after {} bytes, which is not a multiple of the {} in each {} {}",
                   bytes, row, Name(dtype), shape.size() == 1 ? "element" : "row");
  }
  WARPFOLD_TRY_ASSIGN(const size_t needed, ByteSize(dtype, shape));
  if (bytes == needed || (bytes < needed && !ended)) return absl::OkStatus();
  return Invalid("shape {} of {} needs {} bytes, but the data has {}", ToString(shape), Name(dtype),
                 needed, bytes > needed ? "more" : std::to_string(bytes));
}

}  // namespace

absl::StatusOr<size_t> FillFrom(const Input& input, size_t offset, std::span<std::byte> buffer) {
  size_t filled = 0;
  while (filled < buffer.size()) {
    WARPFOLD_TRY_ASSIGN(const size_t count, input.source()->Read(buffer.subspan(filled)));
    if (count == 0) break;
    if (count > buffer.size() - filled) return Invalid("a Source read more than its buffer holds");
    filled += count;
  }
  WARPFOLD_TRY(CheckLength(input, offset + filled, /*ended=*/filled < buffer.size()));
  return filled;
}

}  // namespace warpfold::internal
