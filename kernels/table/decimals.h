// The results of decimal columns. Their values are reduced as integers, and the power of ten joins
// in before the one rounding.

#ifndef WARPFOLD_KERNELS_TABLE_DECIMALS_H_
#define WARPFOLD_KERNELS_TABLE_DECIMALS_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/exact/error_free.h"
#include "kernels/exact/outcome.h"
#include "kernels/exact/words.h"
#include "kernels/reducers/layout.h"
#include "warpfold/operations.h"

namespace warpfold::table {

// Of the columns that are decimals.
struct Scales {
  std::optional<int> a;
  std::optional<int> b;
};

enum class DecimalWay : uint8_t {
  kAsIntegers,  // The scale changes nothing, or only the unit of the result.
  kFromStates,
  kFromRanks,
  // These three reduce a column of doubles that the host makes, and that gives the same results.
  kFromBinned,
  kFromDistances,
  kFromMismatches,
  kNone,
};

DecimalWay WayFor(Op op, Scales scales);

inline bool TakesDecimals(Op op, Scales scales) { return WayFor(op, scales) != DecimalWay::kNone; }

// For a scale of up to 18.
uint64_t UnitsInOne(int scale);

inline uint64_t Distance(int64_t x, int64_t y) {
  return static_cast<uint64_t>(std::max(x, y)) - static_cast<uint64_t>(std::min(x, y));
}

// The quotient, rounded once. Only the sign of its `error` is right. The divisor is not zero.
core::Split Divide(uint64_t dividend, uint64_t divisor);
core::Split Divide(int64_t dividend, uint64_t divisor);

// The sum of a state of integers as 128 bits, the lower word first.
std::array<uint64_t, 2> WideSum(const core::Layout& layout, const core::Word* state);

// Not thread-safe.
class DecimalFinalizer {
 public:
  explicit DecimalFinalizer(Scales scales);

  // For an operation whose way is kFromStates. A sum must be `as_float`, and a product needs the
  // count too.
  core::Outcome Finalize(Op op, const core::Layout& layout, const core::Word* state);

  // The bits of the double at `fraction` of the way from x to y, which are values of `a`.
  uint64_t Interpolate(int64_t x, int64_t y, double fraction);

 private:
  Scales scales_;
  std::vector<uint32_t> digits_;
};

// The sign of `digits` * 10^exponent - x, for a finite x and an exponent of up to 400 either way.
int CompareDecimal(__int128_t digits, int exponent, double x);

}  // namespace warpfold::table

#endif  // WARPFOLD_KERNELS_TABLE_DECIMALS_H_
