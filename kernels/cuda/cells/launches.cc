// Launches the kernels for cells, and the sort of keys.

#include "kernels/cuda/runtime/cuda_worker.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/cuda/cells/planner.h"
#include "kernels/cuda/cells/ranking.h"
#include "kernels/cuda/cells/sort_keys.h"
#include "kernels/types/status_macros.h"

namespace warpfold::cuda {
namespace {

// The kernel loops, and this many blocks can run on a multiprocessor at once.
constexpr int64_t kDecideBlocks = 12;

absl::Status Fill(const Launcher& launch, void* start, int byte, int64_t bytes) {
  return Check(cudaMemsetAsync(start, byte, bytes, launch.stream), "fill GPU memory");
}

absl::Status Launch(const Launcher& launch, const PlannedPass& planned) {
  const CellPass& pass = planned.pass;
  const int64_t cells = int64_t{pass.map.bands} * pass.map.columns.value;
  const int64_t multiprocessors = launch.device.multiprocessors;
  if (planned.sparse) {
    const core::Plane& sums = pass.planes[0];
    WARPFOLD_RETURN_IF_ERROR(Fill(launch, sums.values, 0, cells * core::Info(sums.dtype).bytes));
    if (sums.verdicts != nullptr)
      WARPFOLD_RETURN_IF_ERROR(
          Fill(launch, sums.verdicts, static_cast<int>(core::Verdict::kValid), cells));
  }
  if ((planned.cuts || planned.decides) && !pass.clears_counts)
    WARPFOLD_RETURN_IF_ERROR(Fill(launch, pass.counts, 0, sizeof(PassCounts)));
  if (planned.cuts || planned.sparse) {
    const int64_t threads =
        std::max(pass.parts / 2, planned.sparse ? pass.map.bands / kSurveyedInTurn : 0) + 1;
    WARPFOLD_RETURN_IF_ERROR(launch(SurveyKernel(), launch.ForEach(threads), pass));
  }
  WARPFOLD_RETURN_IF_ERROR(launch(planned.walk, {.blocks = planned.blocks}, pass));
  if (planned.join != nullptr) {
    const Grid grid{.blocks = std::min(cells, kJoinBlocks * multiprocessors),
                    .threads = kJoinBlockSize};
    WARPFOLD_RETURN_IF_ERROR(launch.Early(planned.join, grid, pass));
  }
  if (!planned.decides) return absl::OkStatus();
  const int64_t useful =
      cells * core::CeilDiv(pass.map.members, pass.ShareLength(pass.map.members));
  return launch.Early(DecideCellsKernel(),
                      {.blocks = std::min(useful, kDecideBlocks * multiprocessors),
                       .threads = kWarpSize,
                       .shared_bytes = DecideCellsSharedBytes(pass.layout)},
                      pass);
}

}  // namespace

absl::Status CudaWorker::ReduceCells(const core::CellWork& work) {
  WARPFOLD_RETURN_IF_ERROR(Begin());
  const std::vector<PlannedPass> passes = PlanCells(work);
  if (passes.empty()) return absl::InternalError("the GPU has no kernels for these cells");
  for (const PlannedPass& planned : passes) WARPFOLD_RETURN_IF_ERROR(Launch(launch_, planned));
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
