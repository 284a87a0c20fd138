// The CPU's kernel: reduces a run of elements on one thread, with the best SIMD that the host has.

#ifndef WARPFOLD_KERNELS_CPU_SCAN_H_
#define WARPFOLD_KERNELS_CPU_SCAN_H_

#include <cstdint>
#include <string_view>

#include "kernels/core/layout.h"
#include "kernels/core/run.h"

namespace warpfold::cpu {

// Few enough elements that a state's carries can wait until the end.
inline constexpr int64_t kMaxRunLength = int64_t{1} << 24;

// Takes at most kMaxRunLength elements into `state`, and leaves its carries pending. It ignores any
// filter.
void Scan(const core::Layout& layout, const core::Run& run, core::Word* state);

// The name of the instruction set that Scan() uses, such as "AVX2".
std::string_view InstructionSet();

}  // namespace warpfold::cpu

#endif  // WARPFOLD_KERNELS_CPU_SCAN_H_
