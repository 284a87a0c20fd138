// How memory grows while the length of an input is open.

#ifndef WARPFOLD_KERNELS_BACKEND_GROWTH_H_
#define WARPFOLD_KERNELS_BACKEND_GROWTH_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace warpfold::core {

// The capacity that lease(capacity) was granted for: `wanted`, or failing that, a good part of
// what there is room for beyond `needed`. Settling for `needed` itself would have every later
// chunk copy all that came before.
template <class Lease>
absl::StatusOr<int64_t> LeaseCapacity(int64_t needed, int64_t wanted, Lease lease) {
  for (int64_t surplus = wanted > needed ? wanted - needed : 0;; surplus /= 2) {
    absl::Status status = lease(needed + surplus);
    if (status.ok()) return needed + surplus;
    if (surplus == 0) return status;
  }
}

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_GROWTH_H_
