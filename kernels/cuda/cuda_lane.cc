#include "kernels/cuda/cuda_lane.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>

#include "kernels/core/status_macros.h"
#include "kernels/cuda/kernels.h"

namespace warpfold::cuda {
namespace {

int64_t StateBytes(const core::Layout& layout) {
  return (layout.words + layout.arbiter_words) * int64_t{sizeof(core::Word)};
}

// The most room that a piece takes besides its data, with the padding of its five places.
int64_t Overhead(const core::Layout& layout, int64_t count) {
  return StateBytes(layout) + Schedule::MaxGenericJobs(count) * int64_t{sizeof(Job)} +
         5 * Staging::kAlignment;
}

}  // namespace

absl::StatusOr<core::RunStats> CudaLane::Run(std::span<const core::Task> tasks) {
  nvtxRangePushA("warpfold::Lane::Run");
  stats_ = {};
  pieces_.clear();
  promised_ = 0;
  const absl::Status status = RunRounds(tasks);
  // The GPU may still be using the staging buffer, or the tasks' device memory.
  if (!status.ok()) staging_.Finish().IgnoreError();
  nvtxRangePop();
  WARPFOLD_RETURN_IF_ERROR(status);
  return stats_;
}

core::GroupKernels& CudaLane::groups() {
  device_.Select().IgnoreError();  // If this fails, so does the next call.
  return groups_;
}

absl::Status CudaLane::RunRounds(std::span<const core::Task> tasks) {
  WARPFOLD_RETURN_IF_ERROR(device_.Select());
  for (const core::Task& task : tasks) {
    for (int64_t start = 0; start < task.count;) {
      WARPFOLD_ASSIGN_OR_RETURN(const int64_t taken, Stage(task, start));
      if (taken == 0) WARPFOLD_RETURN_IF_ERROR(FinishRound());
      start += taken;
    }
  }
  return FinishRound();
}

// Adds as many of a task's elements from `start` on as fit to the round, and returns their number.
// An empty round has room for a granule of any task.
absl::StatusOr<int64_t> CudaLane::Stage(const core::Task& task, int64_t start) {
  const core::Layout& layout = task.layout();
  const core::Arrays arrays(layout);
  core::Chunk chunk = arrays.Slice(task.chunk(), task.origin, start, Schedule::kMaxJobLength);
  const int64_t overhead = Overhead(layout, chunk.count);
  const int64_t room = staging_.room() - promised_ - overhead;
  if (room < 0) return 0;
  if (const int64_t bytes = arrays.OutsideBytes(chunk); bytes * chunk.count > room) {
    chunk.count = room / bytes / kTunedGranule * kTunedGranule;
    if (chunk.count == 0) return 0;
  }
  const int64_t origin = task.origin + start;
  const auto place = [&](core::Data data, int64_t bytes) {
    if (!data.on_device()) stats_.staged_bytes += bytes;
    return staging_.Place(data, bytes);
  };
  WARPFOLD_ASSIGN_OR_RETURN(chunk, arrays.Stage(chunk, origin, place));
  pieces_.push_back({task.state, arrays.ToRun(chunk, origin)});
  promised_ += overhead;
  return chunk.count;
}

absl::Status CudaLane::FinishRound() {
  if (pieces_.empty()) return absl::OkStatus();
  schedule_.Clear();
  const std::byte* const states = staging_.Reserve(0);
  for (Piece& piece : pieces_) {
    const core::Layout& layout = piece.state->plan().layout;
    auto* const words = reinterpret_cast<core::Word*>(staging_.PlaceZeros(StateBytes(layout)));
    piece.words = reinterpret_cast<const core::Word*>(staging_.OnHost(words));
    schedule_.Add({layout, layout.reducers, piece.run, words});
  }
  const std::span<const Job> generic = schedule_.generic();
  WARPFOLD_ASSIGN_OR_RETURN(
      const std::byte* const jobs,
      staging_.Place(std::as_bytes(generic).data(), static_cast<int64_t>(generic.size_bytes())));

  WARPFOLD_RETURN_IF_ERROR(staging_.Send());
  WARPFOLD_RETURN_IF_ERROR(Launch(reinterpret_cast<const Job*>(jobs)));
  WARPFOLD_RETURN_IF_ERROR(staging_.Fetch(states, jobs - states));
  WARPFOLD_RETURN_IF_ERROR(staging_.Finish());

  for (const Piece& piece : pieces_) piece.state->Merge({piece.words, piece.state->words().size()});
  pieces_.clear();
  promised_ = 0;
  return absl::OkStatus();
}

absl::Status CudaLane::Launch(const Job* generic_jobs) {
  for (const auto& [kernel, blocks, job] : schedule_.tuned()) {
    ++stats_.launches;
    WARPFOLD_RETURN_IF_ERROR(staging_.Launch(
        kernel->function, {.blocks = blocks, .shared_bytes = kernel->shared_bytes}, job));
  }
  if (schedule_.generic().empty()) return absl::OkStatus();
  ++stats_.launches;
  return staging_.Launch(GenericScan(), {.blocks = schedule_.generic_blocks()}, generic_jobs,
                         static_cast<int>(schedule_.generic().size()));
}

}  // namespace warpfold::cuda
