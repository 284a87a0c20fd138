// The CPU's kernel: reduces a chunk of elements on one thread, with the best SIMD that the host
// has.

#ifndef WARPFOLD_KERNELS_CPU_SIMD_REDUCE_H_
#define WARPFOLD_KERNELS_CPU_SIMD_REDUCE_H_

#include <cstdint>
#include <string_view>

#include "kernels/reducers/device_chunk.h"
#include "kernels/reducers/layout.h"

namespace warpfold::cpu {

// Few enough elements that a state's carries can wait until the end.
inline constexpr int64_t kMaxChunkLength = int64_t{1} << 24;

// Takes at most kMaxChunkLength elements into `state`, and leaves its carries pending. It ignores
// any filter.
void SimdReduce(const core::Layout& layout, const core::DeviceChunk& chunk, core::Word* state);

// The name of the instruction set that SimdReduce() uses, such as "AVX2".
std::string_view InstructionSet();

}  // namespace warpfold::cpu

#endif  // WARPFOLD_KERNELS_CPU_SIMD_REDUCE_H_
