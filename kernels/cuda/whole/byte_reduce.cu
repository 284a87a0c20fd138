// The tuned kernel for types of one byte. A block counts how often it meets each of the 256 values,
// and only then asks the reducers what each value contributes.

#include <cstdint>
#include <vector>

#include "kernels/cuda/accumulators/expansion.cuh"
#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/runtime/kernels.h"
#include "kernels/cuda/whole/launch_work.h"
#include "kernels/exact/element.h"
#include "kernels/reducers/accumulator.h"
#include "kernels/reducers/reducers.h"

namespace warpfold::cuda {
namespace {

namespace r = core::reducer;
using Extremes = core::ReducerList<r::FirstNan, r::Min, r::Max>;
using Totals = core::ReducerList<r::Count, r::Nans, r::Infinities, r::Nonzeros, r::Negatives,
                                 r::Sum, r::SumAbs, r::SumSquares>;

constexpr int kValues = 256;
// A block notes which values are new to it after this many turns, and reads that many again to find
// the position of an extreme.
constexpr int kTurnsPerLook = 8;
constexpr int kUnseen = -1;

// Each lane has a column of counters, so that no two lanes share a bank.
using Counters = uint32_t[kValues * kWarpSize];

// What a block knows of one value.
struct Tally {
  core::Real<float> value;
  uint32_t count;
  int turn;  // The value first occurs in the kTurnsPerLook turns from this one on.
};

// A thread's bytes in one turn. The blocks take turns along the chunk.
class ByteTile {
 public:
  static constexpr int kVectors = 4;

  __device__ __forceinline__ ByteTile(const core::DeviceChunk& chunk, int turn)
      : first_((int64_t{turn} * gridDim.x + blockIdx.x) * (kVectors * kBlockSize) + threadIdx.x),
        end_(chunk.count / kVectorBytes) {
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      vectors_[v] = has(v) ? __ldg(reinterpret_cast<const uint4*>(chunk.a) + index(v)) : uint4{};
    }
  }

  // How many turns this block takes.
  __device__ static int Turns(const core::DeviceChunk& chunk) {
    const auto tiles = static_cast<uint32_t>(
        core::CeilDiv<int64_t>(chunk.count, kVectors * kBlockSize * kVectorBytes));
    return static_cast<int>((tiles + gridDim.x - 1 - blockIdx.x) / gridDim.x);
  }

  // Calls visit(word, i, index) for each byte, which is byte i of the word and has that index in
  // the chunk. All lanes of a warp make the same number of calls.
  template <class Visitor>
  __device__ __forceinline__ void ForEach(Visitor visit) const {
    static_assert(kTunedGranule % (kWarpSize * kVectorBytes) == 0);
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      if (!has(v)) break;
      const uint32_t words[] = {vectors_[v].x, vectors_[v].y, vectors_[v].z, vectors_[v].w};
#pragma unroll
      for (int i = 0; i < kVectorBytes; ++i) {
        visit(words[i / 4], i % 4, index(v) * kVectorBytes + i);
      }
    }
  }

 private:
  __device__ __forceinline__ int64_t index(int v) const { return first_ + v * kBlockSize; }
  __device__ __forceinline__ bool has(int v) const { return index(v) < end_; }

  int64_t first_;
  int64_t end_;
  uint4 vectors_[kVectors];
};

// Counts byte i of a word, in the column at that address of shared memory. One dot product picks
// the byte and makes its counter's address, where indexing an array takes four instructions.
__device__ __forceinline__ void CountByte(uint32_t column, uint32_t word, int i) {
  constexpr uint32_t kRowBytes = kWarpSize * sizeof(uint32_t);
  const uint32_t address = __dp4a(word, kRowBytes << 8 * i, column);
  asm volatile("red.shared.add.u32 [%0], 1;" : : "r"(address) : "memory");
}

// Each lane starts at a bank of its own.
__device__ __forceinline__ uint32_t CountOf(const Counters& counters, int value) {
  uint32_t count = 0;
#pragma unroll 8
  for (int i = 0; i < kWarpSize; ++i) count += counters[value * kWarpSize + (i ^ LaneId())];
  return count;
}

// Fills the tallies. The whole block must call it.
__device__ __forceinline__ void CountValues(const LaunchWork& work, Counters& counters,
                                            Tally* tallies) {
  ByteTile next(work.chunk, 0);
  for (int i = threadIdx.x; i < kValues * kWarpSize; i += kBlockSize) counters[i] = 0;
  for (int value = threadIdx.x; value < kValues; value += kBlockSize) {
    const float x = core::VisitElement(work.layout.a, [value]<class E>(E) {
      return static_cast<float>(E::Widen(core::FromLowBits<typename E::Stored>(value)));
    });
    tallies[value] = {{x}, 0, kUnseen};
  }
  __syncthreads();

  bool wants_positions = false;
  Extremes::ForEach(work.reducers, [&](auto) { wants_positions = true; });
  const auto column = static_cast<uint32_t>(__cvta_generic_to_shared(counters + LaneId()));
  const int turns = ByteTile::Turns(work.chunk);
  for (int turn = 0; turn < turns;) {
    const int first = turn;
    const int last = wants_positions ? core::Least(turn + kTurnsPerLook, turns) : turns;
    for (; turn < last; ++turn) {
      const ByteTile tile = next;
      next = ByteTile(work.chunk, turn + 1);
      tile.ForEach([&](uint32_t word, int i, int64_t /*index*/) { CountByte(column, word, i); });
    }
    __syncthreads();
    for (int value = threadIdx.x; value < kValues; value += kBlockSize) {
      Tally& tally = tallies[value];
      if (tally.turn != kUnseen && turn < turns) continue;
      tally.count = CountOf(counters, value);
      if (tally.turn == kUnseen && tally.count != 0) tally.turn = first;
    }
    __syncthreads();
  }
}

// Offers `key` with the first position of a wanted value, if the warp meets one in the
// kTurnsPerLook turns from `first` on. A value is wanted if lane `value % 32` has bit `value / 32`.
__device__ __noinline__ void OfferFirst(const LaunchWork& work, core::Slot slot, core::Word key,
                                        int first, uint32_t wanted) {
  for (int turn = first; turn < first + kTurnsPerLook; ++turn) {
    int64_t found = INT64_MAX;
    ByteTile(work.chunk, turn).ForEach([&](uint32_t word, int i, int64_t index) {
      const uint32_t byte = word >> 8 * i & 0xff;
      const uint32_t bits = __shfl_sync(kAllLanes, wanted, static_cast<int>(byte % kWarpSize));
      if ((bits >> byte / kWarpSize & 1) != 0) found = core::Least(found, index);
    });
    if (__all_sync(kAllLanes, found == INT64_MAX)) continue;
    const core::Extreme best = TeamBest(core::Extreme::At(found, key));
    if (LaneId() == 0) {
      core::OfferExtreme<GlobalAccess>(core::Extreme::At(work.chunk.origin + best.position(), key),
                                       work.layout, {work.state}, slot);
    }
    __syncwarp();
    return;
  }
}

// Every warp must call it, since each searches its own part of the turns.
template <class R>
__device__ __forceinline__ void PublishExtreme(const LaunchWork& work, const Tally* tallies) {
  const auto key_of = [&](const Tally& tally) -> core::Word {
    const bool counts =
        tally.count != 0 && core::TakesPart<R>(tally.value, tally.value, work.layout.options);
    return counts ? R::Key(tally.value, tally.value) : 0;
  };
  core::Extreme best;
#pragma unroll 1
  for (int value = LaneId(); value < kValues; value += kWarpSize) {
    best.Merge(core::Extreme::At(tallies[value].turn, key_of(tallies[value])));
  }
  best = TeamBest(best);
  if (best.key == 0) return;
  uint32_t wanted = 0;  // Several values may share a key, as the NaNs do.
#pragma unroll 1
  for (int value = LaneId(); value < kValues; value += kWarpSize) {
    if (key_of(tallies[value]) == best.key) wanted |= 1U << value / kWarpSize;
  }
  OfferFirst(work, work.layout.slot(R::kId), best.key, static_cast<int>(best.position()), wanted);
}

// Adds each term `count` times. A term has at most 16 bits and a count 27, so a double holds the
// product.
struct Repeated {
  static_assert(kMaxWarpShare * kWarpsPerBlock <= 1 << 26);

  __device__ __forceinline__ void Add(double x) const { sum.Add(x * count); }
  template <int kScale>
  __device__ __forceinline__ void AddProduct(double x, double y) const {
    Add(kScale * x * y);
  }

  WarpExpansion<false>& sum;
  uint32_t count;
};

// For one warp of the block.
template <class R>
__device__ __forceinline__ void PublishTotal(const LaunchWork& work, const Tally* tallies,
                                             core::Word* shared) {
  const core::ReducerOptions& options = work.layout.options;
  const auto for_each = [&](auto visit) {
#pragma unroll 1
    for (int value = LaneId(); value < kValues; value += kWarpSize) {
      const Tally tally = tallies[value];
      if (tally.count != 0 && core::TakesPart<R>(tally.value, tally.value, options)) visit(tally);
    }
  };
  if constexpr (R::kKind == core::Kind::kCounter) {
    core::Accumulator<R> gathered{};
    for_each([&](const Tally& tally) {
      if (R::Test(tally.value, tally.value, options)) gathered.count += tally.count;
    });
    Publish(gathered, work);
  } else {
    core::Accumulator<R, WarpExpansion<false>> gathered{
        WarpExpansion<false>(WarpTotal(shared, work.layout.slot(R::kId)))};
    for_each([&](const Tally& tally) {
      Repeated repeated{gathered.sink, tally.count};
      R::Add(tally.value, tally.value, repeated, gathered.specials);
    });
    Publish(gathered, work);
  }
}

__global__ void __launch_bounds__(kBlockSize, 6)
    ByteReduce(const __grid_constant__ LaunchWork work) {
  __shared__ Counters counters;
  __shared__ Tally tallies[kValues];
  __shared__ core::Word total[core::kMaxSlotWords];
  LetNextKernelStart();
  CountValues(work, counters, tallies);
  Extremes::ForEach(work.reducers, [&]<class R>(R) { PublishExtreme<R>(work, tallies); });
  if (WarpInBlock() != 0) return;
  Totals::ForEach(work.reducers, [&]<class R>(R) { PublishTotal<R>(work, tallies, total); });
}

}  // namespace

std::vector<TunedKernel> ByteKernels() {
  std::vector<TunedKernel> kernels;
  for (const core::DTypeInfo& type : core::kDTypes) {
    if (type.bytes != 1) continue;
    kernels.push_back({type.dtype, false, false, Extremes::kSet | Totals::kSet,
                       reinterpret_cast<const void*>(&ByteReduce), 0});
  }
  return kernels;
}

}  // namespace warpfold::cuda
