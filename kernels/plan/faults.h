// Puts the faults of grouped data into words.

#ifndef WARPFOLD_KERNELS_PLAN_FAULTS_H_
#define WARPFOLD_KERNELS_PLAN_FAULTS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/plan/grouping.h"
#include "kernels/plan/reduction.h"
#include "warpfold/fault.h"

namespace warpfold::core {

// `key` is as LoadInteger() gives it.
absl::Status KeyError(const ByKeys& by, int64_t position, int64_t key);

// OK, INVALID_ARGUMENT, or OUT_OF_RANGE for an overflow.
absl::Status Explain(const Fault& fault, const GroupedPlan& plan);

// If the options say so, waits for the work that gave `status`, and names the first of the faults,
// which may be null. An overflow counts only after the `last` work, since a later chunk may hold a
// fault that comes before it.
absl::Status AwaitFaults(Worker& worker, absl::Status status, const Faults* faults,
                         const GroupedPlan& plan, const ReductionOptions& options, bool last);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_PLAN_FAULTS_H_
