#include "kernels/cuda/schedule.h"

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

Job Part(Job job, int64_t start, int64_t count) {
  job.run = Slice(job.layout, job.run, start, count);
  return job;
}

bool Reads(const TunedKernel& kernel, core::DType dtype, const std::byte* data) {
  return kernel.widens ? Holds(kernel.dtype, dtype)
                       : kernel.dtype == dtype && Misalignment(data) == 0;
}

// Those of a job's reducers that a kernel can compute.
ReducerSet Covered(const TunedKernel& kernel, const Job& job) {
  const core::Layout& layout = job.layout;
  if (!Reads(kernel, layout.a, job.run.a) || (layout.filter.active && !kernel.widens)) return {};
  const ReducerSet common = kernel.reducers & job.reducers;
  if (kernel.paired)
    return layout.paired && Reads(kernel, layout.b, job.run.b) ? common : ReducerSet{};
  if (!layout.paired) return common;
  // This kernel does not see the NaNs of b.
  return layout.options.nan == core::NanPolicy::kSkip ? ReducerSet{}
                                                      : common - ReducerSet{Reducer::kFirstNan};
}

}  // namespace

int Schedule::MaxGenericJobs(int64_t count) { return count < kMinTunedLength ? 1 : 3; }

void Schedule::Clear() {
  tuned_.clear();
  generic_.clear();
  generic_warps_ = 0;
}

void Schedule::Add(const Job& job) {
  if (job.run.count < kMinTunedLength) return AddGeneric(job);
  const int64_t head =
      (kVectorBytes - Misalignment(job.run.a)) % kVectorBytes / Info(job.layout.a).bytes;
  const int64_t length = (job.run.count - head) / kTunedGranule * kTunedGranule;
  Job body = Part(job, head, length);
  body.reducers = AddTuned(body);
  body.reducers = AddTunedForB(body);
  if (body.reducers == job.reducers) return AddGeneric(job);
  AddGeneric(Part(job, 0, head));
  AddGeneric(body);
  AddGeneric(Part(job, head + length, job.run.count));
}

int Schedule::generic_blocks() const {
  return static_cast<int>(core::CeilDiv<int64_t>(generic_warps_, kWarpsPerBlock));
}

// Takes the kernel that covers the most reducers, again and again. Returns the reducers left over.
ReducerSet Schedule::AddTuned(Job job) {
  while (true) {
    const auto best = std::ranges::max_element(
        device_.tuned, {}, [&](const ReadyKernel& kernel) { return Covered(kernel, job).size(); });
    Launch launch{&*best, 0, job};
    launch.job.reducers = Covered(*best, job);
    if (launch.job.reducers.empty()) return job.reducers;
    const int64_t most = core::CeilDiv(job.run.count, kMinTunedShare * kWarpsPerBlock);
    const int64_t least = core::CeilDiv(job.run.count, kMaxWarpShare * kWarpsPerBlock);
    launch.blocks = static_cast<int>(std::clamp<int64_t>(best->resident_blocks, least, most));
    tuned_.push_back(launch);
    job.reducers = job.reducers - launch.job.reducers;
  }
}

// The sums of b are the sums of a in a job with the arrays exchanged.
ReducerSet Schedule::AddTunedForB(const Job& job) {
  constexpr std::array kTwins = {std::pair{Reducer::kSumB, Reducer::kSum},
                                 std::pair{Reducer::kSumSquaresB, Reducer::kSumSquares}};
  Job mirror = job;
  std::swap(mirror.run.a, mirror.run.b);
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

void Schedule::AddGeneric(Job job) {
  // Each reducer costs the generic kernel a pass, and these two find nothing among integers.
  if (!IsFloat(job.layout.a))
    job.reducers = job.reducers - ReducerSet{Reducer::kNans, Reducer::kInfinities};
  if (job.run.count == 0 || job.reducers.empty()) return;
  const int64_t even =
      core::CeilDiv(job.run.count, kGenericWarpsPerMultiprocessor * device_.multiprocessors);
  const bool spare = generic_warps_ + job.run.count / kThinGenericShare <= device_.multiprocessors;
  const int64_t unit = spare ? kThinGenericShare : kMinGenericShare;
  job.share = std::min(core::CeilDiv(even, unit) * unit, kMaxWarpShare);
  job.first_warp = generic_warps_;
  generic_warps_ += core::CeilDiv(job.run.count, job.share);
  generic_.push_back(job);
}

}  // namespace warpfold::cuda
