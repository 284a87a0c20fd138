// Short ways to a block's sums, which serve nearly every block of ordinary data.

#ifndef WARPFOLD_KERNELS_CPU_QUICK_SUM_H_
#define WARPFOLD_KERNELS_CPU_QUICK_SUM_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include "kernels/exact/error_free.h"
#include "kernels/exact/portable.h"
#include "kernels/reducers/device_chunk.h"
#include "kernels/reducers/layout.h"
#include "kernels/types/dtypes.h"

namespace warpfold::cpu {

// The CPU takes a chunk in blocks of this many elements.
inline constexpr int kBlockBits = 9;
inline constexpr int kBlock = 1 << kBlockBits;
// Columns are padded with zeros to a multiple of this, which two vectors divide.
inline constexpr int kPadding = 16;

// Finds which bits some floats can have set.
class FloatRange {
 public:
  WARPFOLD_INLINE void Add(float x) {
    const auto size = core::BitCast<uint32_t>(std::fabs(x));
    greatest_ = std::max(greatest_, size);
    below_least_ = std::min(below_least_, size - 1);
  }

  // There is none if a float is not finite. If all are zero, its low end lies above its high end.
  WARPFOLD_INLINE std::optional<core::BitRange> Get() const {
    const auto high = static_cast<int>(greatest_ >> 23);
    const auto low = static_cast<int>(below_least_ >> 23);
    if (high == 255) return std::nullopt;
    return core::BitRange{std::max(low, 1) - 150, high - 126};
  }

 private:
  uint32_t greatest_ = 0;
  uint32_t below_least_ = UINT32_MAX;  // A zero wraps around, and so does not count.
};

// Takes a full block into the state of a sum or a mean, if its elements are finite and of much the
// same size. Returns whether it did. It prefetches what follows the block.
bool TryQuickSum(const core::Layout& layout, const core::DeviceChunk& block, core::Word* state);

// The exact sum of a reducer's terms, in two parts, if `range`, which is that of the terms, is
// narrow enough. Their operands are in two aligned columns of at most kBlock finite values.
std::optional<core::Split> QuickSumOfTerms(core::Reducer reducer, const double* xs,
                                           const double* ys, int padded, core::BitRange range);

}  // namespace warpfold::cpu

#endif  // WARPFOLD_KERNELS_CPU_QUICK_SUM_H_
