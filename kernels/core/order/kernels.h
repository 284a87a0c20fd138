// What a back end does for the operations that no state serves, and to sort keys.

#ifndef WARPFOLD_KERNELS_CORE_ORDER_KERNELS_H_
#define WARPFOLD_KERNELS_CORE_ORDER_KERNELS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/core/order/maps.h"
#include "kernels/core/order/sweeps.h"

namespace warpfold::core {

// The calls queue work on the lane of the GroupKernels that gave this.
class OrderKernels {
 public:
  virtual ~OrderKernels() = default;

  // Adds to the counters.
  virtual absl::Status Sweep(const Members& members, const SweepVisitor& visitor,
                             Counters counters) = 0;

  // For each number in [0, count).
  virtual absl::Status Map(const MapStep& step, int64_t count) = 0;

  // A stable sort, by keys that are below 2^bits. It may exchange the two lists.
  virtual absl::Status Sort(SortWork& work, int bits) = 0;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_ORDER_KERNELS_H_
