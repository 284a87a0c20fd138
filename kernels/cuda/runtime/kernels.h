// The kernels, as host code sees them.

#ifndef WARPFOLD_KERNELS_CUDA_RUNTIME_KERNELS_H_
#define WARPFOLD_KERNELS_CUDA_RUNTIME_KERNELS_H_

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "kernels/cuda/whole/launch_work.h"
#include "kernels/reducers/layout.h"
#include "kernels/reducers/reducers.h"
#include "kernels/types/dtypes.h"
#include "warpfold/operations.h"

namespace warpfold::cuda {

// Runs any work items, whatever their types and reducers, in one launch. Its parameters are
// (const LaunchWork* items, int count, FewItems few), with the work items in order of `first_warp`.
// If `items` is null they are in `few`, and so need no copy to the device.
const void* GenericReduce();

struct FewItems {
  static constexpr int kMost = 3;
  LaunchWork items[kMost];
};

// A widening kernel is compiled for float or for double, and takes any types that this holds.
template <class Float>
inline constexpr DType kTypeOf = std::is_same_v<Float, float> ? DType::kF32 : DType::kF64;
inline constexpr core::ReducerSet kWideningReducers =
    core::AllReducers::kSet - core::ReducerSet{core::Reducer::kSumLogs};

// Reduces the strips of a step. Its parameters are (core::StripWork, StripPlan).
const void* AnyStripKernel();
template <class Float>
const void* WideningStripKernel();

struct StripPlan {
  static constexpr StripPlan For(core::ReducerSet reducers) {
    StripPlan plan;
    core::AllReducers::ForEach(reducers, [&]<class R>(R) {
      plan.offsets[static_cast<int>(R::kId)] = plan.words;
      plan.words += R::kKind == core::Kind::kCounter ? 1 : R::kKind == core::Kind::kExtreme ? 2 : 4;
    });
    return plan;
  }

  // For each block.
  constexpr int shared_bytes() const { return words * kBlockSize * int{sizeof(core::Word)}; }

  // How many strips a warp takes, and how many warps take short ones.
  int short_batch = 0;
  int long_batch = 0;
  int64_t short_warps = 0;

  // A warp keeps the totals of its whole strips in `words` words each; see strip_totals.cuh.
  int words = 0;
  uint8_t offsets[core::kReducerCount] = {};
};

// Scatters a chunk to a planar table. Its parameters are (core::ScatterWork, ScatterPlan). The
// widening one is for double, one array and these reducers.
const void* AnyScatterKernel();
const void* WideningScatterKernel();
inline constexpr core::ReducerSet kOneArrayReducers = [] {
  core::ReducerSet set{core::Reducer::kFirstNan};
  core::AllReducers::ForEach(kWideningReducers, [&]<class R>(R) {
    if (R::kReads == core::Reads::kA) set = set | core::ReducerSet{R::kId};
  });
  return set;
}();

inline constexpr int kScatterBlockSize = 1024;
inline constexpr int kCacheSlotBytes = 12;  // See word_cache.cuh.

struct ScatterPlan {
  core::ReducerSet reducers;  // Those of the layout that it takes.
  uint32_t groups_per_pass = 0;
  int cache_bits = 0;
};

// The kernels for tables, each with its parameter.
const void* CarryKernel();     // core::Layout, core::Table
const void* FoldKernel();      // core::Layout, core::Table
const void* FinalizeKernel();  // core::TableWork

// For a table of one entry, which it decides at once. A block is one warp, and takes one operation.
const void* FinalizeAloneKernel();  // core::TableWork

// These two decide the results that were left undecided. A block is one warp.
const void* DecideStripsKernel();  // core::StripWork
const void* DecideTableKernel();   // core::TableWork

// A tuned kernel's chunk has a multiple of kTunedGranule elements. Unless the kernel widens, it has
// no filter and starts at a multiple of kVectorBytes.
inline constexpr int kVectorBytes = 16;
inline constexpr int64_t kTunedGranule = 1024;

// A kernel compiled for one type and one set of reducers. Its parameter is a LaunchWork.
struct TunedKernel {
  DType dtype;
  bool widens;
  bool paired;  // It reads a second array.
  core::ReducerSet reducers;
  const void* function;
  int shared_bytes;  // For each block.
};

// Cheapest first.
template <DType kType>
std::vector<TunedKernel> TunedKernels();
template <class Float>
std::vector<TunedKernel> WideningKernels();
std::vector<TunedKernel> ByteKernels();

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_RUNTIME_KERNELS_H_
