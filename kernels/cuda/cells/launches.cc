// Launches the kernels for cells, and the sort of keys.

#include "kernels/cuda/runtime/cuda_worker.h"

#include <algorithm>
#include <utility>

#include "kernels/cuda/cells/planner.h"
#include "kernels/cuda/cells/ranking.h"
#include "kernels/cuda/cells/sort_keys.h"
#include "kernels/types/status_macros.h"

namespace warpfold::cuda {
namespace {

// For each multiprocessor. Both kernels loop, and these many blocks can run at once.
constexpr int64_t kJoinBlocks = 4;
constexpr int64_t kDecideBlocks = 12;

absl::Status Launch(const Launcher& launch, const PlannedPass& planned) {
  const CellPass& pass = planned.pass;
  const int64_t cells = int64_t{pass.map.bands} * pass.map.columns.value;
  const int64_t multiprocessors = launch.device.multiprocessors;
  if ((planned.cuts || planned.decides) && !pass.clears_counts) {
    WARPFOLD_RETURN_IF_ERROR(Check(
        cudaMemsetAsync(pass.counts, 0, sizeof(PassCounts), launch.stream), "clear GPU memory"));
  }
  if (planned.cuts)
    WARPFOLD_RETURN_IF_ERROR(launch(CutSegmentsKernel(), launch.ForEach(pass.parts / 2 + 1), pass));
  WARPFOLD_RETURN_IF_ERROR(launch(planned.walk, {.blocks = planned.blocks}, pass));
  if (planned.join != nullptr) {
    const Grid grid{.blocks = std::min(cells, kJoinBlocks * multiprocessors),
                    .threads = kJoinBlockSize};
    WARPFOLD_RETURN_IF_ERROR(launch.Early(planned.join, grid, pass));
  }
  if (!planned.decides) return absl::OkStatus();
  const int64_t useful = cells * core::CeilDiv(pass.map.members, Share::Length(pass.map.members));
  return launch.Early(DecideCellsKernel(),
                      {.blocks = std::min(useful, kDecideBlocks * multiprocessors),
                       .threads = kWarpSize,
                       .shared_bytes = DecideCellsSharedBytes(pass.layout)},
                      pass);
}

}  // namespace

// A pass over all of a GPU's memory takes some milliseconds, so there is nothing to cancel.
absl::Status CudaWorker::ReduceCells(const core::CellWork& work,
                                     const std::function<bool()>& /*cancelled*/) {
  WARPFOLD_RETURN_IF_ERROR(Begin());
  for (const PlannedPass& planned : PlanCells(work))
    WARPFOLD_RETURN_IF_ERROR(Launch(launch_, planned));
  return absl::OkStatus();
}

absl::Status CudaWorker::RankCells(const core::CellRanks& work) {
  WARPFOLD_RETURN_IF_ERROR(Begin());
  const Ranking ranking = Ranking::For(work);
  return launch_(
      RankCellsKernel(core::Info(work.dtype).bytes),
      {.blocks = std::min<int64_t>(work.cells.count(), int64_t{256} * device_.multiprocessors),
       .threads = ranking.threads,
       .shared_bytes = ranking.shared_bytes()},
      ranking);
}

absl::Status CudaWorker::SortKeys(const core::KeySort& work) {
  WARPFOLD_RETURN_IF_ERROR(Begin());
  constexpr int kDigitBits = 8;  // Of the passes that CUB makes over a long list.
  const int bits = core::BitWidth((work.groups - 1) | 1);
  const int64_t padded = core::CeilDiv<int64_t>(work.rows, kWarpSize) * kWarpSize;
  auto* const words = reinterpret_cast<uint32_t*>(work.scratch);
  LabelledRows list{words, work.order};
  LabelledRows spare{words + padded, words + 2 * padded};
  // Each pass goes from one list to the other, and the last should end in the order.
  if (core::CeilDiv(bits, kDigitBits) % 2 == 1) std::swap(list, spare);
  WARPFOLD_RETURN_IF_ERROR(launch_(LabelRowsKernel(), launch_.ForEach(work.rows), work, list));
  const size_t temp_bytes = core::KeySort::ScratchBytes(work.rows) - 3 * padded * sizeof(uint32_t);
  WARPFOLD_RETURN_IF_ERROR(
      Check(SortRows(words + 3 * padded, temp_bytes, list, spare, work.rows, bits, launch_.stream),
            "sort keys on the GPU"));
  if (list.rows != work.order)
    WARPFOLD_RETURN_IF_ERROR(Copy(work.order, list.rows, work.rows * int64_t{sizeof(uint32_t)}));
  return launch_(FindOffsetsKernel(), {.blocks = work.groups / kOffsetsInBlock + 1}, work,
                 static_cast<const uint32_t*>(list.groups));
}

}  // namespace warpfold::cuda
