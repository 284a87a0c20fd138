#include "kernels/cuda/whole/schedule.h"

#include <algorithm>
#include <array>
#include <utility>

namespace warpfold::cuda {
namespace {

using core::Reducer;
using core::ReducerSet;

// Below this, a launch of its own costs a work item more than a tuned kernel saves.
constexpr int64_t kMinTunedLength = 32768;
// Enough elements to repay a warp's set-up and its merge into the state.
constexpr int64_t kMinTunedShare = 2048;
constexpr int64_t kMinGenericShare = 512;
// While the GPU has multiprocessors to spare, a small work item ends sooner on more warps.
constexpr int64_t kThinGenericShare = 128;
constexpr int64_t kGenericWarpsPerMultiprocessor = 96;

int64_t Misalignment(const std::byte* data) {
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(data) % kVectorBytes);
}

LaunchWork Part(LaunchWork work, int64_t start, int64_t count) {
  work.chunk = Slice(work.layout, work.chunk, start, count);
  return work;
}

bool Reads(const TunedKernel& kernel, DType dtype, const std::byte* data) {
  return kernel.widens ? core::Holds(kernel.dtype, dtype)
                       : kernel.dtype == dtype && Misalignment(data) == 0;
}

// Those of a work item's reducers that a kernel can compute.
ReducerSet Covered(const TunedKernel& kernel, const LaunchWork& work) {
  const core::Layout& layout = work.layout;
  if (!Reads(kernel, layout.a, work.chunk.a) || (layout.filter.active && !kernel.widens)) return {};
  const ReducerSet common = kernel.reducers & work.reducers;
  if (kernel.paired)
    return layout.paired && Reads(kernel, layout.b, work.chunk.b) ? common : ReducerSet{};
  if (!layout.paired) return common;
  // This kernel does not see the NaNs of b.
  return layout.options.nan == NanPolicy::kSkip ? ReducerSet{}
                                                : common - ReducerSet{Reducer::kFirstNan};
}

}  // namespace

int Schedule::MaxGenericItems(int64_t count) {
  return count < kMinTunedLength ? 1 : FewItems::kMost;
}

void Schedule::Clear() {
  tuned_.clear();
  generic_.clear();
  generic_warps_ = 0;
}

void Schedule::Add(const LaunchWork& work) {
  if (work.chunk.count < kMinTunedLength) return AddGeneric(work);
  const int64_t head =
      (kVectorBytes - Misalignment(work.chunk.a)) % kVectorBytes / core::Info(work.layout.a).bytes;
  const int64_t length = (work.chunk.count - head) / kTunedGranule * kTunedGranule;
  LaunchWork body = Part(work, head, length);
  body.reducers = AddTuned(body);
  body.reducers = AddTunedForB(body);
  if (body.reducers == work.reducers) return AddGeneric(work);
  AddGeneric(Part(work, 0, head));
  AddGeneric(body);
  AddGeneric(Part(work, head + length, work.chunk.count));
}

int Schedule::generic_blocks() const {
  return static_cast<int>(core::CeilDiv<int64_t>(generic_warps_, kWarpsPerBlock));
}

// Takes the kernel that covers the most reducers, again and again. Returns the reducers left over.
ReducerSet Schedule::AddTuned(LaunchWork work) {
  while (true) {
    const auto best = std::ranges::max_element(
        device_.tuned, {}, [&](const ReadyKernel& kernel) { return Covered(kernel, work).size(); });
    Launch launch{&*best, 0, work};
    launch.work.reducers = Covered(*best, work);
    if (launch.work.reducers.empty()) return work.reducers;
    const int64_t most = core::CeilDiv(work.chunk.count, kMinTunedShare * kWarpsPerBlock);
    const int64_t least = core::CeilDiv(work.chunk.count, kMaxWarpShare * kWarpsPerBlock);
    launch.blocks = static_cast<int>(std::clamp<int64_t>(best->resident_blocks, least, most));
    tuned_.push_back(launch);
    work.reducers = work.reducers - launch.work.reducers;
  }
}

// The sums of b are the sums of a in a work item with the arrays exchanged.
ReducerSet Schedule::AddTunedForB(const LaunchWork& work) {
  constexpr std::array kTwins = {std::pair{Reducer::kSumB, Reducer::kSum},
                                 std::pair{Reducer::kSumSquaresB, Reducer::kSumSquares}};
  LaunchWork mirror = work;
  std::swap(mirror.chunk.a, mirror.chunk.b);
  std::swap(mirror.layout.a, mirror.layout.b);
  mirror.reducers = {};
  for (const auto& [of_b, of_a] : kTwins) {
    if (!work.reducers.Has(of_b)) continue;
    mirror.reducers = mirror.reducers | ReducerSet{of_a};
    mirror.layout.slots[static_cast<int>(of_a)] = work.layout.slot(of_b);
  }
  const ReducerSet done = mirror.reducers - AddTuned(mirror);
  ReducerSet left = work.reducers;
  for (const auto& [of_b, of_a] : kTwins) {
    if (done.Has(of_a)) left = left - ReducerSet{of_b};
  }
  return left;
}

void Schedule::AddGeneric(LaunchWork work) {
  // Each reducer costs the generic kernel a pass, and these two find nothing among integers.
  if (!core::IsFloat(work.layout.a))
    work.reducers = work.reducers - ReducerSet{Reducer::kNans, Reducer::kInfinities};
  if (work.chunk.count == 0 || work.reducers.empty()) return;
  const int64_t even =
      core::CeilDiv(work.chunk.count, kGenericWarpsPerMultiprocessor * device_.multiprocessors);
  const bool spare =
      generic_warps_ + work.chunk.count / kThinGenericShare <= device_.multiprocessors;
  const int64_t unit = spare ? kThinGenericShare : kMinGenericShare;
  work.share = std::min(core::CeilDiv(even, unit) * unit, kMaxWarpShare);
  work.first_warp = generic_warps_;
  generic_warps_ += core::CeilDiv(work.chunk.count, work.share);
  generic_.push_back(work);
}

}  // namespace warpfold::cuda
