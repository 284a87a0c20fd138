// Times requests through the library's public header. Each is planned once, and has its own
// scratch.

#ifndef WARPFOLD_BENCH_PLANNED_H_
#define WARPFOLD_BENCH_PLANNED_H_

#include <functional>

#include "absl/status/statusor.h"
#include "bench/measure.h"
#include "warpfold/compute.h"

namespace warpfold::bench {

// Times the runs of a request on the GPU against a baseline. It fails unless the last one gave the
// same results as `on_cpu`.
absl::StatusOr<Timing> MeasureChecked(const compute::Request& on_gpu,
                                      const compute::Request& on_cpu,
                                      const std::function<void()>& baseline, int repeats);

}  // namespace warpfold::bench

#endif  // WARPFOLD_BENCH_PLANNED_H_
