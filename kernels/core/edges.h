// The edges of a histogram.

#ifndef WARPFOLD_KERNELS_CORE_EDGES_H_
#define WARPFOLD_KERNELS_CORE_EDGES_H_

#include <cstdint>
#include <vector>

#include "kernels/core/plan.h"
#include "kernels/core/value.h"

namespace warpfold::core {

// The bins + 1 edges of a valid range, each rounded once.
std::vector<double> Edges(Range range, int64_t bins);

// The range for data whose least and greatest finite elements are these.
Range DefaultRange(Value least, Value greatest, int64_t bins);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_EDGES_H_
