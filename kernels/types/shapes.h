// The checks on shapes and groupings. The library, the server and the client all use these, so they
// refuse the same requests in the same words. Every failure is INVALID_ARGUMENT.

#ifndef WARPFOLD_KERNELS_TYPES_SHAPES_H_
#define WARPFOLD_KERNELS_TYPES_SHAPES_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/types/sizes.h"
#include "warpfold/types.h"

namespace warpfold::core {

using Extents = std::span<const int64_t>;

// The most axes of an array.
inline constexpr int kMaxRank = 32;

// Whether the first extent is kUnknownLength: as many rows as the data turns out to hold.
inline bool IsOpen(Extents shape) { return !shape.empty() && shape[0] == kUnknownLength; }

// "[2, 3]".
std::string ShapeText(Extents shape);

// Checks a shape in itself: its size in bytes fits 63 bits, and if it is open, its rows are not
// empty. `name` is as in "input a". The other functions take only shapes that passed.
absl::Status CheckShape(std::string_view name, DType dtype, Extents shape);

// Checks that each extent of b is that of a, or 1, and returns whether b is repeated along any
// axis. An open extent of a suits any of b. A b that is repeated must not be open.
absl::StatusOr<bool> CheckBroadcast(Extents a, Extents b);

// Checks that keys or a filter are shaped like the input's leading axes. `noun` is as in "key".
absl::Status CheckLeadingAxes(std::string_view noun, Extents leading, Extents input);

// For keys and offsets. `name` is as in "keys".
absl::Status CheckIntegers(std::string_view name, DType dtype);

// For each axis, whether it is reduced.
absl::StatusOr<std::vector<bool>> ReducedAxes(const ByAxes& by, int64_t rank);

absl::Status CheckBlock(const ByBlock& by);

absl::Status CheckGroupCount(int64_t groups);

absl::Status CheckOffsetsShape(Extents offsets, Extents input);

// Names the first offset that is negative, beyond `rows`, or below the one before it.
absl::Status CheckOffsets(std::span<const int64_t> offsets, int64_t rows);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_TYPES_SHAPES_H_
