// Launches the kernels for whole arrays.
//
// A batch goes in rounds. A round fills the staging buffer with data, then zeroed states, then the
// descriptions of the work. So many small items cost one copy in, one launch and one copy out.

#include "kernels/cuda/runtime/cuda_worker.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>

#include "kernels/backend/work.h"
#include "kernels/cuda/runtime/kernels.h"
#include "kernels/cuda/whole/pieces.h"
#include "kernels/types/status_macros.h"

namespace warpfold::cuda {
namespace {

// Names a stretch of this thread's time in NVIDIA's profilers.
struct ProfilerRange {
  explicit ProfilerRange(const char* name) { nvtxRangePushA(name); }
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
  ~ProfilerRange() { nvtxRangePop(); }
};

int64_t StateBytes(const core::Layout& layout) {
  return (layout.words + layout.arbiter_words) * int64_t{sizeof(core::Word)};
}

// The most room that a staged part takes besides its data, with the padding of its five places.
int64_t Overhead(const core::Layout& layout, int64_t count) {
  return StateBytes(layout) + Schedule::MaxGenericItems(count) * int64_t{sizeof(LaunchWork)} +
         5 * Staging::kAlignment;
}

}  // namespace

absl::Status CudaWorker::ReduceWhole(const core::WholeWork& work) {
  WARPFOLD_RETURN_IF_ERROR(Begin());
  schedule_.Clear();
  schedule_.Add({work.layout, work.layout.reducers, work.chunk, work.state});
  return LaunchSchedule(nullptr);
}

absl::Status CudaWorker::ReducePieces(const core::PieceWork& work) {
  constexpr int64_t kResidentBlocks = 5;  // On a multiprocessor, as shared memory allows.
  constexpr int64_t kLeastShare = 2048;   // Of a warp, to repay its merge into the state.
  WARPFOLD_RETURN_IF_ERROR(Begin());
  const LaunchWork target{
      .layout = work.layout, .reducers = work.layout.reducers, .state = work.state};
  for (const bool doubles : {false, true}) {
    const PieceKernel kernel =
        PieceKernelFor(target.reducers.Has(core::Reducer::kSumSquares), doubles);
    for (auto next = work.pieces.begin(); next != work.pieces.end();) {
      PieceList list;
      int64_t padded = 0;
      for (; next != work.pieces.end() && list.count < PieceList::kMost; ++next) {
        if ((next->dtype == DType::kF64) != doubles) continue;
        list.pieces[list.count++] = *next;
        padded += core::CeilDiv<int64_t>(next->count, kernel.tile_size) * kernel.tile_size;
      }
      if (list.count == 0) break;
      const int64_t blocks = std::clamp(kResidentBlocks * device_.multiprocessors,
                                        core::CeilDiv(padded, kMaxWarpShare * kWarpsPerBlock),
                                        core::CeilDiv(padded, kLeastShare * kWarpsPerBlock));
      WARPFOLD_RETURN_IF_ERROR(launch_(
          kernel.function, {.blocks = blocks, .shared_bytes = kernel.shared_bytes}, target, list));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<core::BatchStats> CudaWorker::ReduceBatch(std::span<const core::BatchItem> items) {
  if (!staging_) return absl::InternalError("a worker with no staging buffer takes no batch");
  const ProfilerRange range("warpfold::Worker::ReduceBatch");
  stats_ = {};
  staged_.clear();
  promised_ = 0;
  // After a failure the GPU may still be using the staging buffer, or the items' device memory.
  if (absl::Status status = ReduceRounds(*staging_, items); !status.ok()) return Then(status);
  return stats_;
}

absl::Status CudaWorker::ReduceRounds(Staging& staging, std::span<const core::BatchItem> items) {
  WARPFOLD_RETURN_IF_ERROR(device_.Select());
  for (const core::BatchItem& item : items) {
    for (int64_t start = 0; start < item.count;) {
      WARPFOLD_ASSIGN_OR_RETURN(const int64_t taken, StageItem(staging, item, start));
      if (taken == 0) WARPFOLD_RETURN_IF_ERROR(FinishRound(staging));
      start += taken;
    }
  }
  return FinishRound(staging);
}

// Adds as many of an item's elements from `start` on as fit to the round, and returns their number.
// An empty round has room for a granule of any item.
absl::StatusOr<int64_t> CudaWorker::StageItem(Staging& staging, const core::BatchItem& item,
                                              int64_t start) {
  const core::Layout& layout = item.layout();
  const core::Arrays arrays(layout);
  core::Chunk chunk = arrays.Slice(item.chunk(), item.origin, start, core::WholeWork::kMaxElements);
  const int64_t overhead = Overhead(layout, chunk.count);
  const int64_t room = staging.room() - promised_ - overhead;
  if (room < 0) return 0;
  if (const int64_t bytes = arrays.OutsideBytes(chunk); bytes * chunk.count > room) {
    chunk.count = room / bytes / kTunedGranule * kTunedGranule;
    if (chunk.count == 0) return 0;
  }
  const int64_t origin = item.origin + start;
  const auto place = [&](core::Data data, int64_t bytes) {
    if (!data.on_device()) stats_.staged_bytes += bytes;
    return staging.Place(data, bytes);
  };
  WARPFOLD_ASSIGN_OR_RETURN(chunk, arrays.Stage(chunk, origin, place));
  staged_.push_back({item.state, arrays.ToDeviceChunk(chunk, origin)});
  promised_ += overhead;
  return chunk.count;
}

absl::Status CudaWorker::FinishRound(Staging& staging) {
  if (staged_.empty()) return absl::OkStatus();
  schedule_.Clear();
  const std::byte* const states = staging.Reserve(0);
  for (Staged& part : staged_) {
    const core::Layout& layout = part.state->plan().layout;
    auto* const words = reinterpret_cast<core::Word*>(staging.PlaceZeros(StateBytes(layout)));
    part.words = reinterpret_cast<const core::Word*>(staging.OnHost(words));
    schedule_.Add({layout, layout.reducers, part.chunk, words});
  }
  const std::span<const LaunchWork> generic = schedule_.generic();
  WARPFOLD_ASSIGN_OR_RETURN(
      const std::byte* const items,
      staging.Place(std::as_bytes(generic).data(), static_cast<int64_t>(generic.size_bytes())));

  WARPFOLD_RETURN_IF_ERROR(staging.Send());
  WARPFOLD_RETURN_IF_ERROR(LaunchSchedule(reinterpret_cast<const LaunchWork*>(items)));
  WARPFOLD_RETURN_IF_ERROR(staging.Fetch(states, items - states));
  WARPFOLD_RETURN_IF_ERROR(staging.Finish());

  for (const Staged& part : staged_) part.state->Merge({part.words, part.state->words().size()});
  staged_.clear();
  promised_ = 0;
  return absl::OkStatus();
}

// The generic work items are in the kernel's parameters, unless they have a copy on the device.
absl::Status CudaWorker::LaunchSchedule(const LaunchWork* generic_on_device) {
  for (const auto& [kernel, blocks, work] : schedule_.tuned()) {
    ++stats_.launches;
    WARPFOLD_RETURN_IF_ERROR(
        launch_(kernel->function, {.blocks = blocks, .shared_bytes = kernel->shared_bytes}, work));
  }
  if (schedule_.generic().empty()) return absl::OkStatus();
  ++stats_.launches;
  FewItems few;
  if (generic_on_device == nullptr) std::ranges::copy(schedule_.generic(), few.items);
  return launch_(GenericReduce(), {.blocks = schedule_.generic_blocks()}, generic_on_device,
                 static_cast<int>(schedule_.generic().size()), few);
}

}  // namespace warpfold::cuda
