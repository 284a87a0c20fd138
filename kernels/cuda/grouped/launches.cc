// Sizes the grids of grouped work, and launches its kernels.

#include "kernels/cuda/runtime/cuda_worker.h"

#include <algorithm>
#include <bit>

#include "kernels/backend/work.h"
#include "kernels/cuda/grouped/integer_scatter.h"
#include "kernels/cuda/runtime/kernels.h"
#include "kernels/types/status_macros.h"

namespace warpfold::cuda {
namespace {

// Enough elements to repay locating a warp's strips, and few enough to balance the warps.
constexpr int64_t kElementsPerWarp = 16384;

// Enough elements to repay a block's cache.
constexpr int64_t kElementsPerScatterBlock = 8192;
// Each pass of a scatter reads all the input.
constexpr int64_t kMaxScatterPasses = 8;

bool Widens(DType to, const core::Layout& layout) {
  return core::Holds(to, layout.a) && core::Holds(to, layout.b) &&
         (layout.reducers - kWideningReducers).empty();
}

const void* StripKernelFor(const core::Layout& layout) {
  if (Widens(DType::kF32, layout)) return WideningStripKernel<float>();
  return Widens(DType::kF64, layout) ? WideningStripKernel<double>() : AnyStripKernel();
}

// Only a result that comes from a sum can be undecided.
bool HasSums(const core::Layout& layout) {
  bool any = false;
  core::AllReducers::ForEach(layout.reducers,
                             [&]<class R>(R) { any |= R::kKind == core::Kind::kSum; });
  return any;
}

// As many groups as fit into two thirds of the L2 cache, if ordinary data touches two words of a
// sum. On an H100, 2^22 keys of f32 take 1.9 ms in one pass, 1.5 in two and 2.0 in three; with
// heavy tails, 4.3, 2.9 and 2.6.
uint32_t GroupsPerPass(const core::ScatterWork& work, int64_t l2_bytes) {
  const int64_t groups = work.table.groups;
  int64_t passes = core::CeilDiv(groups * 2 * int64_t{sizeof(core::Word)}, l2_bytes * 2 / 3);
  if (passes > kMaxScatterPasses || work.chunk.count <= groups) passes = 1;
  return static_cast<uint32_t>(
      std::min<int64_t>(core::CeilDiv(groups, std::max<int64_t>(passes, 1)), INT32_MAX));
}

Grid ExactGrid(const Device& device, int64_t count) {
  return {.blocks = std::min<int64_t>(core::CeilDiv<int64_t>(count, kWarpSize),
                                      int64_t{12} * device.multiprocessors),
          .threads = kWarpSize};
}

// How many strips a warp should take, when `strips` of them share `elements`.
int Batch(const Device& device, int64_t strips, int64_t elements, int64_t columns) {
  if (strips == 0 || columns >= 8) return kWarpSize;  // A lane for each column.
  const int64_t length = std::max<int64_t>(elements / strips, 1);
  // A small step is spread more thinly, so that it still reaches the whole GPU.
  const int64_t share =
      std::clamp<int64_t>(elements / (int64_t{32} * device.multiprocessors), 512, kElementsPerWarp);
  return static_cast<int>(
      std::bit_floor<uint64_t>(std::clamp<int64_t>(share / length, 1, kWarpSize)));
}

}  // namespace

absl::Status CudaWorker::ReduceStrips(const core::StripWork& work) {
  WARPFOLD_RETURN_IF_ERROR(Begin());
  const int64_t columns = work.step.segments.columns;
  StripPlan plan = StripPlan::For(work.layout.reducers);
  const int64_t short_strips = work.short_strips();
  plan.short_batch =
      work.order != nullptr ? kWarpSize : Batch(device_, short_strips, work.chunk.count, columns);
  plan.long_batch = Batch(device_, work.long_strips(), work.chunk.count, columns);
  plan.short_warps = core::CeilDiv<int64_t>(short_strips, plan.short_batch);

  const int64_t warps =
      plan.short_warps + core::CeilDiv<int64_t>(work.long_strips(), plan.long_batch);
  if (warps > 0) {
    const Grid grid{.blocks = core::CeilDiv<int64_t>(warps, kWarpsPerBlock),
                    .shared_bytes = plan.shared_bytes()};
    WARPFOLD_RETURN_IF_ERROR(launch_(StripKernelFor(work.layout), grid, work, plan));
  }
  if (work.all.words != nullptr || work.short_strips() == 0 || !HasSums(work.layout))
    return absl::OkStatus();
  return launch_(DecideStripsKernel(), ExactGrid(device_, work.short_strips()), work);
}

absl::Status CudaWorker::Scatter(const core::ScatterWork& work) {
  WARPFOLD_RETURN_IF_ERROR(Begin());
  const int64_t blocks = std::min<int64_t>(
      core::CeilDiv(work.chunk.count, kElementsPerScatterBlock), device_.multiprocessors);
  const int cache_bytes = kCacheSlotBytes << device_.cache_bits;
  const auto integers = IntegerScatterPlan::For(work, cache_bytes);
  if (!integers.reducers.empty()) {
    WARPFOLD_RETURN_IF_ERROR(launch_(IntegerScatterKernel(),
                                     {blocks, kScatterBlockSize, integers.shared_bytes}, work,
                                     integers));
    if (integers.reducers == work.layout.reducers) return absl::OkStatus();
  }
  const void* const kernel = !work.layout.paired && Widens(DType::kF64, work.layout)
                                 ? WideningScatterKernel()
                                 : AnyScatterKernel();
  return launch_(kernel, {blocks, kScatterBlockSize, cache_bytes}, work,
                 ScatterPlan{work.layout.reducers - integers.reducers,
                             GroupsPerPass(work, device_.l2_bytes), device_.cache_bits});
}

absl::Status CudaWorker::Carry(const core::Layout& layout, const core::Table& table) {
  if (table.entries() == 0) return absl::OkStatus();
  WARPFOLD_RETURN_IF_ERROR(Begin());
  return launch_(CarryKernel(), launch_.ForEach(table.entries()), layout, table);
}

absl::Status CudaWorker::Finalize(const core::TableWork& work) {
  if (work.count == 0) return absl::OkStatus();
  WARPFOLD_RETURN_IF_ERROR(Begin());
  if (work.table.replicas > 1) {
    WARPFOLD_RETURN_IF_ERROR(
        launch_(FoldKernel(), launch_.ForEach(work.table.entries()), work.layout, work.table));
  }
  if (work.output.op_count == 0) return absl::OkStatus();
  if (work.count == 1) {
    return launch_.Early(FinalizeAloneKernel(),
                         {.blocks = work.output.op_count, .threads = kWarpSize}, work);
  }
  WARPFOLD_RETURN_IF_ERROR(launch_(FinalizeKernel(), launch_.ForEach(work.count), work));
  return launch_(DecideTableKernel(), ExactGrid(device_, work.count), work);
}

}  // namespace warpfold::cuda
