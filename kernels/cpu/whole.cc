// Whole arrays on the CPU.

#include <algorithm>
#include <functional>
#include <mutex>
#include <vector>

#include "kernels/cpu/cpu_worker.h"
#include "kernels/cpu/selection.h"
#include "kernels/cpu/simd_reduce.h"
#include "kernels/reducers/update.h"
#include "kernels/types/status_macros.h"

namespace warpfold::cpu {
namespace {

// The elements that a thread takes at a time: enough to repay waking it.
constexpr int64_t kShareLength = int64_t{1} << 17;
static_assert(kShareLength <= kMaxChunkLength);

template <class Body>
absl::Status ForEachShare(Loops& loops, int64_t count, Body body) {
  return loops.ForEach(core::CeilDiv(count, kShareLength), [&](size_t share) {
    const int64_t begin = static_cast<int64_t>(share) * kShareLength;
    body(begin, std::min(begin + kShareLength, count));
  });
}

void Reduce(const core::Layout& layout, const core::DeviceChunk& chunk,
            std::vector<core::Word>& words) {
  words.assign(layout.words, 0);
  ReduceSelection(layout, chunk, {.count = chunk.count, .position = chunk.origin}, words.data());
}

}  // namespace

absl::Status CpuWorker::ReduceWhole(const core::WholeWork& work) {
  return ForEachShare(loops_, work.chunk.count, [&](int64_t begin, int64_t end) {
    std::vector<core::Word> words;
    Reduce(work.layout, Slice(work.layout, work.chunk, begin, end - begin), words);
    const std::scoped_lock lock(locks_[0]);
    core::MergeState<core::Exclusive>(work.layout, {words.data()}, {work.state});
    Normalize(work.layout, {work.state});
  });
}

// The sums of f64 have room for the terms of any narrower float.
absl::Status CpuWorker::ReducePieces(const core::PieceWork& work) {
  core::Layout layout = work.layout;
  for (const core::Piece& piece : work.pieces) {
    layout.a = layout.b = piece.dtype;
    WARPFOLD_RETURN_IF_ERROR(
        ReduceWhole({layout, {.a = piece.data, .count = piece.count}, work.state}));
  }
  return absl::OkStatus();
}

absl::StatusOr<core::BatchStats> CpuWorker::ReduceBatch(std::span<const core::BatchItem> items) {
  ends_.clear();
  int64_t total = 0;
  for (const core::BatchItem& item : items) ends_.push_back(total += item.count);
  WARPFOLD_RETURN_IF_ERROR(ForEachShare(
      loops_, total, [&](int64_t begin, int64_t end) { ReduceShare(items, begin, end); }));
  return core::BatchStats{};
}

void CpuWorker::ReduceShare(std::span<const core::BatchItem> items, int64_t begin, int64_t end) {
  std::vector<core::Word> words;
  while (begin < end) {
    const auto index = std::ranges::upper_bound(ends_, begin) - ends_.begin();
    const core::BatchItem& item = items[index];
    const core::Arrays arrays(item.layout());
    const int64_t start = begin - (ends_[index] - item.count);
    const int64_t origin = item.origin + start;
    Staging staging;
    const core::Chunk chunk =
        *arrays.Stage(arrays.Slice(item.chunk(), item.origin, start, end - begin), origin,
                      std::bind_front(&Staging::Place, &staging));
    Reduce(item.layout(), arrays.ToDeviceChunk(chunk, origin), words);
    begin += chunk.count;
    const std::scoped_lock lock(locks_[0]);
    item.state->Merge(words);
  }
}

}  // namespace warpfold::cpu
