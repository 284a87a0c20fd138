#include "kernels/types/shapes.h"

#include <algorithm>
#include <cstddef>

#include "kernels/types/dtypes.h"
#include "kernels/types/invalid.h"

namespace warpfold::core {

std::string ShapeText(Extents shape) { return ToString({shape.begin(), shape.end()}); }

absl::Status CheckShape(std::string_view name, DType dtype, Extents shape) {
  if (!IsKnown(dtype)) {
    return Invalid("%s has the unknown element type %d", std::string(name),
                   static_cast<int>(dtype));
  }
  const auto refuse = [&](const char* why) {
    return Invalid("%s has shape %s: %s", std::string(name), ShapeText(shape), why);
  };
  // An empty axis counts as 1 here, so that no product of some of the axes can overflow either.
  int64_t bytes = Info(dtype).bytes;
  for (const int64_t extent : shape.subspan(IsOpen(shape) ? 1 : 0)) {
    if (extent < 0) return refuse("no axis may be negative, except that the first may be -1");
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes)) {
      return refuse("its size overflows 2^63 bytes");
    }
  }
  if (IsOpen(shape) && std::ranges::count(shape, 0) > 0) {
    return refuse("empty rows cannot be counted, so -1 has no value");
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> CheckBroadcast(Extents a, Extents b) {
  bool suits = a.size() == b.size();
  bool repeated = false;
  for (size_t axis = 0; suits && axis < a.size(); ++axis) {
    if (a[axis] == b[axis]) continue;
    repeated |= b[axis] == 1;
    suits = b[axis] == 1 || a[axis] == kUnknownLength || b[axis] == kUnknownLength;
  }
  if (!suits) {
    return Invalid(
        "the inputs' shapes differ: a is %s and b is %s. b needs as many axes as a, each as long "
        "or "
        "of length 1",
        ShapeText(a), ShapeText(b));
  }
  if (repeated && IsOpen(b)) {
    return Invalid("b is repeated to fill a, so its length cannot be open: a is %s and b is %s",
                   ShapeText(a), ShapeText(b));
  }
  return repeated;
}

absl::Status CheckLeadingAxes(std::string_view noun, Extents leading, Extents input) {
  const int first = IsOpen(input) || IsOpen(leading) ? 1 : 0;
  if (std::ssize(leading) >= first && leading.size() <= input.size() &&
      std::equal(leading.begin() + first, leading.end(), input.begin() + first)) {
    return absl::OkStatus();
  }
  return Invalid(
      "the %1$ss must be shaped like the input's leading axes: the %1$ss are %2$s and the input is "
      "%3$s",
      std::string(noun), ShapeText(leading), ShapeText(input));
}

absl::Status CheckIntegers(std::string_view name, DType dtype) {
  if (IsInteger(dtype)) return absl::OkStatus();
  return Invalid("%s must be integers, not %s", std::string(name), Name(dtype).data());
}

absl::Status CheckBlock(const ByBlock& by) {
  if (by.size > 0) return absl::OkStatus();
  return Invalid("the block size must be positive, but it is %d", by.size);
}

absl::Status CheckGroupCount(int64_t groups) {
  if (groups >= 0) return absl::OkStatus();
  return Invalid("groups must not be negative, but it is %d", groups);
}

absl::Status CheckOffsetsShape(Extents offsets, Extents input) {
  if (offsets.size() != 1) {
    return Invalid("the offsets must have one axis, but their shape is %s", ShapeText(offsets));
  }
  if (input.empty()) return Invalid("offsets need an input with at least one axis");
  if (offsets[0] == 0) return Invalid("there are no offsets; n segments need n + 1");
  return absl::OkStatus();
}

absl::Status CheckOffsets(std::span<const int64_t> offsets, int64_t rows) {
  for (size_t i = 0; i < offsets.size(); ++i) {
    if (offsets[i] < 0) return Invalid("the offset at position %d is negative: %d", i, offsets[i]);
    if (offsets[i] > rows) {
      return Invalid("the offset at position %d is %d, but the input has only %d rows", i,
                     offsets[i], rows);
    }
    if (i > 0 && offsets[i] < offsets[i - 1]) {
      return Invalid("the offset at position %d is %d, which is less than the %d before it", i,
                     offsets[i], offsets[i - 1]);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<bool>> ReducedAxes(const ByAxes& by, int64_t rank) {
  std::vector<bool> reduced(rank);
  for (const int64_t axis : by.axes) {
    if (axis < -rank || axis >= rank) {
      return Invalid("there is no axis %d in an input of rank %d", axis, rank);
    }
    const int64_t index = axis < 0 ? axis + rank : axis;
    if (reduced[index]) return Invalid("axis %d is listed twice", index);
    reduced[index] = true;
  }
  return reduced;
}

}  // namespace warpfold::core
