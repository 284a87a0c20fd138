// The kernels, as host code sees them.

#ifndef WARPFOLD_KERNELS_CUDA_KERNELS_H_
#define WARPFOLD_KERNELS_CUDA_KERNELS_H_

#include <cstdint>
#include <vector>

#include "kernels/core/dtype.h"
#include "kernels/core/layout.h"
#include "kernels/core/operations.h"
#include "kernels/core/reducers.h"
#include "kernels/cuda/job.h"

namespace warpfold::cuda {

// Runs any jobs, whatever their types and reducers, in one launch. Its parameters are
// (const Job* jobs, int count), with the jobs in order of `first_warp`.
const void* GenericScan();

// Reduces the strips of a step. Its parameters are (core::StripWork, StripPlan). One takes any
// work. The others are for inputs that are all f32 or all f64, with no filter and only these
// reducers, and with or without an order.
const void* AnyStripKernel();
template <core::DType kType, bool kGathers>
const void* TypedStripKernel();
inline constexpr core::ReducerSet kTypedReducers =
    core::AllReducers::kSet - core::Info(core::Op::kProd).reducers;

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

// The kernels for tables, each with its parameter.
const void* ScatterKernel();   // core::ScatterWork
const void* CarryKernel();     // core::Layout, core::Table
const void* FoldKernel();      // core::Layout, core::Table
const void* FinalizeKernel();  // core::TableWork

// These two redo the results that were left undecided. A block is one warp.
const void* RedoStripsKernel();  // core::StripWork
const void* RedoTableKernel();   // core::TableWork

// A tuned kernel's run starts at a multiple of kVectorBytes, and has a multiple of kTunedGranule
// elements.
inline constexpr int kVectorBytes = 16;
inline constexpr int64_t kTunedGranule = 1024;

// A kernel compiled for one type and one set of reducers. Its parameter is a Job.
struct TunedKernel {
  core::DType dtype;
  bool paired;  // It reads a second array, of the same type.
  core::ReducerSet reducers;
  const void* function;
  int shared_bytes;  // For each block.
};

// Cheapest first.
template <core::DType kType>
std::vector<TunedKernel> TunedKernels();

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_KERNELS_H_
