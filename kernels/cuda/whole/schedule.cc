#include "kernels/cuda/whole/schedule.h"

#include <algorithm>
#include <array>
#include <utility>

namespace warpfold::cuda {
namespace {

using core::Reducer;
using core::ReducerSet;

// Below this, a launch of its own costs a job more than a tuned kernel saves.
constexpr int64_t kMinTunedLength = 32768;
// Enough elements to repay a warp's set-up and its merge into the state.
constexpr int64_t kMinTunedShare = 2048;
constexpr int64_t kMinGenericShare = 512;
// While the GPU has multiprocessors to spare, a small job ends sooner on more warps.
constexpr int64_t kThinGenericShare = 128;
constexpr int64_t kGenericWarpsPerMultiprocessor = 96;

int64_t Misalignment(const std::byte* data) {
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(data) % kVectorBytes);
}

LaunchWork Part(LaunchWork job, int64_t start, int64_t count) {
  job.chunk = Slice(job.layout, job.chunk, start, count);
  return job;
}

bool Reads(const TunedKernel& kernel, DType dtype, const std::byte* data) {
  return kernel.widens ? core::Holds(kernel.dtype, dtype)
                       : kernel.dtype == dtype && Misalignment(data) == 0;
}

// Those of a job's reducers that a kernel can compute.
ReducerSet Covered(const TunedKernel& kernel, const LaunchWork& job) {
  const core::Layout& layout = job.layout;
  if (!Reads(kernel, layout.a, job.chunk.a) || (layout.filter.active && !kernel.widens)) return {};
  const ReducerSet common = kernel.reducers & job.reducers;
  if (kernel.paired)
    return layout.paired && Reads(kernel, layout.b, job.chunk.b) ? common : ReducerSet{};
  if (!layout.paired) return common;
  // This kernel does not see the NaNs of b.
  return layout.options.nan == NanPolicy::kSkip ? ReducerSet{}
                                                : common - ReducerSet{Reducer::kFirstNan};
}

}  // namespace

int Schedule::MaxGenericJobs(int64_t count) { return count < kMinTunedLength ? 1 : FewJobs::kMost; }

void Schedule::Clear() {
  tuned_.clear();
  generic_.clear();
  generic_warps_ = 0;
}

void Schedule::Add(const LaunchWork& job) {
  if (job.chunk.count < kMinTunedLength) return AddGeneric(job);
  const int64_t head =
      (kVectorBytes - Misalignment(job.chunk.a)) % kVectorBytes / core::Info(job.layout.a).bytes;
  const int64_t length = (job.chunk.count - head) / kTunedGranule * kTunedGranule;
  LaunchWork body = Part(job, head, length);
  body.reducers = AddTuned(body);
  body.reducers = AddTunedForB(body);
  if (body.reducers == job.reducers) return AddGeneric(job);
  AddGeneric(Part(job, 0, head));
  AddGeneric(body);
  AddGeneric(Part(job, head + length, job.chunk.count));
}

int Schedule::generic_blocks() const {
  return static_cast<int>(core::CeilDiv<int64_t>(generic_warps_, kWarpsPerBlock));
}

// Takes the kernel that covers the most reducers, again and again. Returns the reducers left over.
ReducerSet Schedule::AddTuned(LaunchWork job) {
  while (true) {
    const auto best = std::ranges::max_element(
        device_.tuned, {}, [&](const ReadyKernel& kernel) { return Covered(kernel, job).size(); });
    Launch launch{&*best, 0, job};
    launch.job.reducers = Covered(*best, job);
    if (launch.job.reducers.empty()) return job.reducers;
    const int64_t most = core::CeilDiv(job.chunk.count, kMinTunedShare * kWarpsPerBlock);
    const int64_t least = core::CeilDiv(job.chunk.count, kMaxWarpShare * kWarpsPerBlock);
    launch.blocks = static_cast<int>(std::clamp<int64_t>(best->resident_blocks, least, most));
    tuned_.push_back(launch);
    job.reducers = job.reducers - launch.job.reducers;
  }
}

// The sums of b are the sums of a in a job with the arrays exchanged.
ReducerSet Schedule::AddTunedForB(const LaunchWork& job) {
  constexpr std::array kTwins = {std::pair{Reducer::kSumB, Reducer::kSum},
                                 std::pair{Reducer::kSumSquaresB, Reducer::kSumSquares}};
  LaunchWork mirror = job;
  std::swap(mirror.chunk.a, mirror.chunk.b);
  std::swap(mirror.layout.a, mirror.layout.b);
  mirror.reducers = {};
  for (const auto& [of_b, of_a] : kTwins) {
    if (!job.reducers.Has(of_b)) continue;
    mirror.reducers = mirror.reducers | ReducerSet{of_a};
    mirror.layout.slots[static_cast<int>(of_a)] = job.layout.slot(of_b);
  }
  const ReducerSet done = mirror.reducers - AddTuned(mirror);
  ReducerSet left = job.reducers;
  for (const auto& [of_b, of_a] : kTwins) {
    if (done.Has(of_a)) left = left - ReducerSet{of_b};
  }
  return left;
}

void Schedule::AddGeneric(LaunchWork job) {
  // Each reducer costs the generic kernel a pass, and these two find nothing among integers.
  if (!core::IsFloat(job.layout.a))
    job.reducers = job.reducers - ReducerSet{Reducer::kNans, Reducer::kInfinities};
  if (job.chunk.count == 0 || job.reducers.empty()) return;
  const int64_t even =
      core::CeilDiv(job.chunk.count, kGenericWarpsPerMultiprocessor * device_.multiprocessors);
  const bool spare =
      generic_warps_ + job.chunk.count / kThinGenericShare <= device_.multiprocessors;
  const int64_t unit = spare ? kThinGenericShare : kMinGenericShare;
  job.share = std::min(core::CeilDiv(even, unit) * unit, kMaxWarpShare);
  job.first_warp = generic_warps_;
  generic_warps_ += core::CeilDiv(job.chunk.count, job.share);
  generic_.push_back(job);
}

}  // namespace warpfold::cuda
