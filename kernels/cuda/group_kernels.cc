#include "kernels/cuda/group_kernels.h"

#include <algorithm>
#include <bit>

#include "kernels/core/status_macros.h"
#include "kernels/cuda/kernels.h"

namespace warpfold::cuda {
namespace {

// Enough elements to repay locating a warp's strips, and few enough to balance the warps.
constexpr int64_t kElementsPerWarp = 16384;

template <core::DType kType>
const void* TypedStripKernelFor(const core::StripWork& work) {
  return work.order != nullptr ? TypedStripKernel<kType, true>() : TypedStripKernel<kType, false>();
}

const void* StripKernelFor(const core::StripWork& work) {
  const core::Layout& layout = work.layout;
  if (layout.a == layout.b && !layout.filter.active && (layout.reducers - kTypedReducers).empty()) {
    if (layout.a == core::DType::kF32) return TypedStripKernelFor<core::DType::kF32>(work);
    if (layout.a == core::DType::kF64) return TypedStripKernelFor<core::DType::kF64>(work);
  }
  return AnyStripKernel();
}

}  // namespace

core::GroupTuning CudaGroupKernels::Tuning(int64_t staging_bytes) {
  return {.staging_bytes = staging_bytes - 5 * Staging::kAlignment,
          .window = 4096,
          .wide_window = 512,
          .spread = 1 << 17,
          .planar = true};
}

absl::StatusOr<const std::byte*> CudaGroupKernels::Stage(core::Data data, int64_t bytes) {
  return staging_.Place(data, bytes);
}

absl::Status CudaGroupKernels::Zero(void* on_device, int64_t bytes) {
  if (bytes == 0) return absl::OkStatus();
  return Check(cudaMemsetAsync(on_device, 0, bytes, staging_.stream()), "clear GPU memory");
}

absl::Status CudaGroupKernels::Copy(void* to, const void* from, int64_t bytes) {
  WARPFOLD_RETURN_IF_ERROR(staging_.Send());
  return Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, staging_.stream()),
               "copy to or from the GPU");
}

Grid CudaGroupKernels::RedoGrid(int64_t count) const {
  return {.blocks = std::min<int64_t>(core::CeilDiv<int64_t>(count, kWarpSize),
                                      int64_t{12} * device_.multiprocessors),
          .threads = kWarpSize};
}

// How many strips a warp should take, when `strips` of them share `elements`.
int CudaGroupKernels::Batch(int64_t strips, int64_t elements, int64_t columns) const {
  if (strips == 0 || columns >= 8) return kWarpSize;  // A lane for each column.
  const int64_t length = std::max<int64_t>(elements / strips, 1);
  // A small step is spread more thinly, so that it still reaches the whole GPU.
  const int64_t share = std::clamp<int64_t>(elements / (int64_t{32} * device_.multiprocessors), 512,
                                            kElementsPerWarp);
  return static_cast<int>(
      std::bit_floor<uint64_t>(std::clamp<int64_t>(share / length, 1, kWarpSize)));
}

absl::Status CudaGroupKernels::Reduce(const core::StripWork& work) {
  const int64_t columns = work.step.segments.columns;
  StripPlan plan = StripPlan::For(work.layout.reducers);
  plan.short_batch = Batch(work.short_strips(), work.run.count, columns);
  if (work.order != nullptr) plan.short_batch = kWarpSize;
  plan.long_batch = Batch(work.long_strips(), work.run.count, columns);
  plan.short_warps = core::CeilDiv<int64_t>(work.short_strips(), plan.short_batch);
  const int64_t warps =
      plan.short_warps + core::CeilDiv<int64_t>(work.long_strips(), plan.long_batch);
  if (warps == 0) return absl::OkStatus();

  const void* const kernel = StripKernelFor(work);
  const Grid grid{.blocks = core::CeilDiv<int64_t>(warps, kWarpsPerBlock),
                  .shared_bytes = plan.shared_bytes()};
  WARPFOLD_RETURN_IF_ERROR(staging_.Send());
  WARPFOLD_RETURN_IF_ERROR(staging_.Launch(kernel, grid, work, plan));
  if (work.all.words != nullptr || work.short_strips() == 0) return absl::OkStatus();
  return staging_.Launch(RedoStripsKernel(), RedoGrid(work.short_strips()), work);
}

absl::Status CudaGroupKernels::Scatter(const core::ScatterWork& work) {
  WARPFOLD_RETURN_IF_ERROR(staging_.Send());
  return staging_.Launch(ScatterKernel(), ThreadGrid(work.run.count), work);
}

absl::Status CudaGroupKernels::Carry(const core::Layout& layout, const core::Table& table) {
  if (table.entries() == 0) return absl::OkStatus();
  return staging_.Launch(CarryKernel(), ThreadGrid(table.entries()), layout, table);
}

absl::Status CudaGroupKernels::Finalize(const core::TableWork& work) {
  if (work.count == 0) return absl::OkStatus();
  if (work.table.replicas > 1) {
    WARPFOLD_RETURN_IF_ERROR(
        staging_.Launch(FoldKernel(), ThreadGrid(work.table.entries()), work.layout, work.table));
  }
  WARPFOLD_RETURN_IF_ERROR(staging_.Launch(FinalizeKernel(), ThreadGrid(work.count), work));
  return staging_.Launch(RedoTableKernel(), RedoGrid(work.count), work);
}

}  // namespace warpfold::cuda
