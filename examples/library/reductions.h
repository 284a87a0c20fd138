// Five reductions that are often written by hand with atomics, and then vary from run to run. The
// pointers may be to a GPU's memory or to the host's.

#ifndef WARPFOLD_EXAMPLES_LIBRARY_REDUCTIONS_H_
#define WARPFOLD_EXAMPLES_LIBRARY_REDUCTIONS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "warpfold/compute.h"

namespace example {

namespace compute = warpfold::compute;
using compute::Role;
using warpfold::Op;

// The sum of (a[i] - b[i])^2.
inline absl::Status SquaredError(const float* a, const float* b, int64_t n, double* error,
                                 compute::Stream stream) {
  return compute::Reduce(Op::kSse, a, b, n, error, stream);
}

// The exact sum, rounded once to a float.
inline absl::Status FloatSum(const float* x, int64_t n, float* sum, compute::Stream stream) {
  return compute::Reduce(Op::kSum, x, n, sum, stream);
}

// For each block of `block` elements, whether one of them is zero.
inline absl::Status ZeroInEachBlock(const float* x, int64_t n, int64_t block, bool* found,
                                    compute::Stream stream) {
  return compute::Reduce({.ops = {Op::kAnyZero}, .operands = {{Role::kA, x, {n}}}, .block = block},
                         {found}, {stream});
}

// The greatest element and where it is. Among equal ones, that is always the first.
inline absl::Status StableMaximum(const float* x, int64_t n, float* value, int64_t* position,
                                  compute::Stream stream) {
  return compute::Reduce({.ops = {Op::kMax, Op::kArgmax}, .operands = {{Role::kA, x, {n}}}},
                         {value, position}, {stream});
}

// Adds the force at each of the four corners of each element to that corner's node. It waits for
// the stream, so that it can report a node number that is out of range. To avoid the wait, a
// simulation would keep a Plan and give it a Context::fault.
inline absl::Status AssembleForces(const double* forces, const int32_t* corners, int64_t elements,
                                   int64_t nodes, double* totals, compute::Stream stream) {
  return compute::Reduce(
      {.ops = {Op::kSum},
       .operands = {{Role::kA, forces, {elements, 4, 3}}, {Role::kKeys, corners, {elements, 4}}},
       .groups = nodes},
      {totals}, {stream});
}

}  // namespace example

#endif  // WARPFOLD_EXAMPLES_LIBRARY_REDUCTIONS_H_
