// The edges of a histogram.

#ifndef WARPFOLD_KERNELS_REDUCERS_EDGES_H_
#define WARPFOLD_KERNELS_REDUCERS_EDGES_H_

#include <cstdint>
#include <vector>

#include "kernels/exact/value.h"
#include "kernels/reducers/plan.h"

namespace warpfold::core {

// The bins + 1 edges of a valid range, each rounded once to type `to`.
std::vector<double> Edges(Range range, int64_t bins, DType to = DType::kF64);

// The range for data whose least and greatest finite elements are these.
Range DefaultRange(Value least, Value greatest, int64_t bins);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_REDUCERS_EDGES_H_
