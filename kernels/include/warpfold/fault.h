// What a reduction found wrong with its data.

#ifndef WARPFOLD_KERNELS_INCLUDE_WARPFOLD_FAULT_H_
#define WARPFOLD_KERNELS_INCLUDE_WARPFOLD_FAULT_H_

#include <cstdint>

namespace warpfold {

// Plain data, so that it can lie in GPU memory, where the caller's kernels may read it too. All
// zeros means that there is no fault.
struct Fault {
  enum class Kind : int64_t {
    kNone,
    kKey,       // The key at `position` is `value`, which is not a group.
    kOffset,    // The offset at `position` is `value`, which is out of range or out of order.
    kNan,       // The element at `position` is NaN, under NanPolicy::kError.
    kOverflow,  // The integer sum of group `position` does not fit its type.
    kPart,      // `value` of the runs whose words were added had a fault.
  };

  Kind kind = Kind::kNone;
  int64_t position = 0;
  int64_t value = 0;
};

}  // namespace warpfold

#endif  // WARPFOLD_KERNELS_INCLUDE_WARPFOLD_FAULT_H_
