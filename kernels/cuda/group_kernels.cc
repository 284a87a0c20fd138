#include "kernels/cuda/group_kernels.h"

#include <algorithm>
#include <bit>

#include "kernels/core/status_macros.h"
#include "kernels/cuda/kernels.h"

namespace warpfold::cuda {
namespace {

// Enough elements to repay locating a warp's strips, and few enough to balance the warps.
constexpr int64_t kElementsPerWarp = 16384;

// For the row kernel. On an H100, half as many of either make no difference.
constexpr uint32_t kVectorsPerLane = 16;
constexpr uint32_t kVectorsPerRowWarp = 2048;

// Enough elements to repay a block's cache.
constexpr int64_t kElementsPerScatterBlock = 8192;
// Each pass of a scatter reads all the input.
constexpr int64_t kMaxScatterPasses = 8;

bool Widens(core::DType to, const core::Layout& layout) {
  return Holds(to, layout.a) && Holds(to, layout.b) &&
         (layout.reducers - kWideningReducers).empty();
}

const void* StripKernelFor(const core::Layout& layout) {
  if (Widens(core::DType::kF32, layout)) return WideningStripKernel<float>();
  return Widens(core::DType::kF64, layout) ? WideningStripKernel<double>() : AnyStripKernel();
}

// The segments of a step that suit the row kernel. There may be none.
RowPlan RowsOf(const core::StripWork& work) {
  const core::Layout& layout = work.layout;
  const core::Step& step = work.step;
  const core::Segments& segments = step.segments;
  const bool plain = RowKernel(layout.a) != nullptr && (layout.reducers - kRowReducers).empty() &&
                     !layout.filter.active && layout.options.nan != core::NanPolicy::kSkip;
  const bool whole_rows = segments.columns == 1 && segments.offsets == nullptr &&
                          segments.length <= step.window && work.all.words == nullptr;
  if (!plain || !whole_rows || work.run.count == 0) return {};

  const int64_t bytes = Info(layout.a).bytes;
  const int64_t first = step.FirstInterior();
  const int64_t start = segments.Begin(first) - work.run.origin;
  const int64_t count = (work.run.count - start) / segments.length;
  if (count <= 0 || segments.length * bytes % kVectorBytes != 0) return {};
  const std::byte* const data = work.run.a + start * bytes;
  if (reinterpret_cast<uintptr_t>(data) % kVectorBytes != 0) return {};

  const auto vectors = static_cast<uint32_t>(segments.length * bytes / kVectorBytes);
  // Eight lanes read a whole cache line at a time.
  const uint32_t wanted = std::max<uint32_t>(vectors / kVectorsPerLane, std::min(vectors / 4, 8U));
  const auto lanes = static_cast<int>(std::bit_floor(std::clamp<uint32_t>(wanted, 1, kWarpSize)));
  const auto per_warp = static_cast<int>(std::bit_floor(kVectorsPerRowWarp / vectors));
  return {data,  first,
          count, static_cast<int>(vectors),
          lanes, std::clamp(per_warp, kWarpSize / lanes, kWarpSize)};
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
  if (passes > kMaxScatterPasses || work.run.count <= groups) passes = 1;
  return static_cast<uint32_t>(
      std::min<int64_t>(core::CeilDiv(groups, std::max<int64_t>(passes, 1)), INT32_MAX));
}

}  // namespace

core::GroupTuning CudaGroupKernels::Tuning(int64_t staging_bytes) {
  return {.staging_bytes = staging_bytes - 5 * Staging::kAlignment,
          .window = 4096,
          .wide_window = 1024,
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
  const RowPlan rows = RowsOf(work);
  plan.first_skipped = rows.first_group - work.step.first;
  plan.skipped = rows.count;
  const int64_t short_strips = work.short_strips() - rows.count;
  plan.short_batch =
      work.order != nullptr ? kWarpSize : Batch(short_strips, work.run.count, columns);
  plan.long_batch = Batch(work.long_strips(), work.run.count, columns);
  plan.short_warps = core::CeilDiv<int64_t>(short_strips, plan.short_batch);

  const auto grid = [&](int64_t warps) {
    return Grid{.blocks = core::CeilDiv<int64_t>(warps, kWarpsPerBlock),
                .shared_bytes = plan.shared_bytes()};
  };
  WARPFOLD_RETURN_IF_ERROR(staging_.Send());
  if (rows.count > 0) {
    WARPFOLD_RETURN_IF_ERROR(
        staging_.Launch(RowKernel(work.layout.a),
                        grid(core::CeilDiv<int64_t>(rows.count, rows.per_warp)), work, plan, rows));
  }
  const int64_t warps =
      plan.short_warps + core::CeilDiv<int64_t>(work.long_strips(), plan.long_batch);
  if (warps > 0) {
    WARPFOLD_RETURN_IF_ERROR(staging_.Launch(StripKernelFor(work.layout), grid(warps), work, plan));
  }
  if (work.all.words != nullptr || work.short_strips() == 0 || !HasSums(work.layout))
    return absl::OkStatus();
  return staging_.Launch(RedoStripsKernel(), RedoGrid(work.short_strips()), work);
}

absl::Status CudaGroupKernels::Scatter(const core::ScatterWork& work) {
  WARPFOLD_RETURN_IF_ERROR(staging_.Send());
  const void* const kernel = !work.layout.paired && Widens(core::DType::kF64, work.layout)
                                 ? WideningScatterKernel()
                                 : AnyScatterKernel();
  const Grid grid{
      .blocks = std::min<int64_t>(core::CeilDiv(work.run.count, kElementsPerScatterBlock),
                                  device_.multiprocessors),
      .threads = kScatterBlockSize,
      .shared_bytes = kCacheSlotBytes << device_.cache_bits};
  return staging_.Launch(kernel, grid, work,
                         ScatterPlan{GroupsPerPass(work, device_.l2_bytes), device_.cache_bits});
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
