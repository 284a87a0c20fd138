// Puts the faults of grouped data into words.

#ifndef WARPFOLD_KERNELS_PLAN_FAULTS_H_
#define WARPFOLD_KERNELS_PLAN_FAULTS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/plan/grouping.h"
#include "warpfold/fault.h"

namespace warpfold::core {

// `key` is as LoadInteger() gives it.
absl::Status KeyError(const ByKeys& by, int64_t position, int64_t key);

// OK, INVALID_ARGUMENT, or OUT_OF_RANGE for an overflow.
absl::Status Explain(const Fault& fault, const GroupedPlan& plan);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_PLAN_FAULTS_H_
