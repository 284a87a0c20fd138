// The checks on operations and their options, and the types and shapes of their results.

#ifndef WARPFOLD_KERNELS_TYPES_OPTIONS_H_
#define WARPFOLD_KERNELS_TYPES_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "warpfold/operations.h"

namespace warpfold::core {

// Saved states are checked against these, so they must never be lowered.
inline constexpr int64_t kMaxQuantiles = 1 << 16;
inline constexpr int64_t kMaxBins = 1 << 20;

// Fails with INVALID_ARGUMENT if there is no operation, if one is unknown or lacks its second
// array, or if an option is missing or out of range. q, k, bins and the range count only where an
// operation uses them.
absl::Status CheckOperations(std::span<const Op> ops, bool paired, const Options& options);

// Fails with INVALID_ARGUMENT unless each of these known operations has a partial state.
absl::Status CheckPartialStates(std::span<const Op> ops, const Options& options);

// `floats`, kI64, kU64 or kBool, where the first array has type `a`.
DType ResultType(Op op, DType a, bool as_float, DType floats);

// The extent of the axis that an operation adds to its result, if it adds one.
std::optional<int64_t> LastAxis(Op op, int64_t quantiles, int64_t k, int64_t bins);

// The shape of an operation's values, given that of the groups and the LastAxis().
Shape ResultShape(Op op, Shape groups, std::optional<int64_t> last_axis);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_TYPES_OPTIONS_H_
