// A radix selection within one block. Each sweep over a cell's members counts the next digit of
// their radix keys, until few are left around the wanted rank. A last sweep collects those in
// shared memory, where each finds its rank by counting. Only the first sweep of a short cell misses
// the cache.

#include "kernels/cuda/cells/ranking.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/backend/passes/quantile.h"
#include "kernels/backend/passes/radix_key.h"
#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/reducers/finalize.h"

namespace warpfold::cuda {
namespace {

constexpr int kMostThreads = 512;
constexpr uint32_t kQuantileRoom = 32;

__device__ __noinline__ void WriteQuantile(const core::CellRanks& work, const core::Plane& plane,
                                           int64_t index, uint64_t lower, uint64_t upper,
                                           double fraction) {
  __shared__ uint32_t digits[core::kInterpolationDigits];
  const core::Value x = core::ValueOfRadixKey(work.dtype, lower);
  const core::Value y = core::ValueOfRadixKey(work.dtype, upper);
  core::Outcome outcome{core::kNanBits,
                        y.IsNan() ? core::Verdict::kValid : core::Verdict::kUndecided};
#pragma unroll 1
  for (bool exactly = false; outcome.verdict == core::Verdict::kUndecided; exactly = true) {
    outcome = core::Interpolate(x, y, fraction, work.result_dtype, exactly ? digits : nullptr);
  }
  plane.Write(index, outcome);
}

__device__ __noinline__ void WriteNull(const core::Plane& plane, int64_t index) {
  plane.Write(index, core::Outcome::Null());
}

// A negative position stands for no member.
__device__ __noinline__ void WriteTop(const core::CellRanks& work, int64_t index, uint64_t key,
                                      int64_t position) {
  const core::Value value = core::ValueOfRadixKey(work.dtype, key);
  const core::Extreme best =
      position < 0 ? core::Extreme{}
                   : core::Extreme::At(position, core::reducer::Max::Key(value, value));
  if (work.planes.topk.values != nullptr)
    work.planes.topk.Write(index, core::ElementOf(best, work.dtype, work.result_dtype));
  if (work.planes.argtopk.values != nullptr)
    work.planes.argtopk.Write(index, core::PositionOf(best));
}

// Every thread of the block must make every call. Ranks count from the greatest member, whose key
// is least.
template <class Bits>
class Selection {
  using Key = std::conditional_t<sizeof(Bits) == 8, uint64_t, uint32_t>;

  // The members whose keys, or whose positions, agree with `first` in all but the last `bits`.
  struct Bucket {
    Key first;
    int bits;
    uint32_t before;  // How many members rank before it.
    uint32_t size;

    __device__ Key last() const {
      return first + (bits == 0 ? 0 : ~Key{0} >> (8 * sizeof(Key) - bits));
    }
  };

 public:
  __device__ Selection(const Ranking& ranking, Band cell) : ranking_(ranking), cell_(cell) {
    extern __shared__ uint64_t selection_words[];
    keys_ = reinterpret_cast<Key*>(selection_words);
    positions_ = reinterpret_cast<uint32_t*>(selection_words + ranking.room);
    counts_ = positions_ + ranking.room;
  }

  __device__ __forceinline__ void Quantile(double q, const core::Plane& plane,
                                           int64_t index) const {
    __shared__ uint32_t collected;
    __shared__ uint32_t has_nan;
    __shared__ core::AtomicWord nearest_before;
    __shared__ Key neighbours[2];
    if (cell_.end == 0) {
      if (threadIdx.x == 0) WriteNull(plane, index);
      return;
    }
    const core::QuantilePlace place = core::QuantilePlace::Of(q, cell_.end);
    const auto lower = static_cast<uint32_t>(place.lower);
    const auto upper = static_cast<uint32_t>(place.upper);
    Bucket bucket = All();
    while (bucket.bits > 0 && bucket.size > kQuantileRoom) bucket = Narrow(bucket, lower, nullptr);
    __syncthreads();
    if (threadIdx.x == 0) {
      collected = has_nan = 0;
      nearest_before = 0;
      neighbours[0] = neighbours[1] = bucket.first;  // Which is right if the bucket has one key.
    }
    __syncthreads();
    Key nearest = 0;
    bool nan = false;
    Sweep([&](Key key, uint32_t /*position*/) {
      nan |= key == 0;
      if (key < bucket.first) nearest = core::Greatest(nearest, key);
      if (bucket.bits > 0 && key >= bucket.first && key <= bucket.last())
        keys_[atomicAdd(&collected, 1)] = key;
    });
    if (nan && core::IsFloat(ranking_.work.dtype)) atomicOr(&has_nan, 1);
    if (upper < bucket.before) atomicMax(&nearest_before, core::AtomicWord{nearest});
    __syncthreads();
    if (threadIdx.x < collected) {
      uint32_t rank = bucket.before;
      const Key own = keys_[threadIdx.x];
      for (uint32_t i = 0; i < collected; ++i)
        rank += keys_[i] < own || (keys_[i] == own && i < threadIdx.x) ? 1 : 0;
      if (rank == lower) neighbours[0] = own;
      if (rank == upper) neighbours[1] = own;
    }
    __syncthreads();
    if (threadIdx.x != 0) return;
    const uint64_t above = upper < bucket.before ? nearest_before : neighbours[1];
    WriteQuantile(ranking_.work, plane, index, neighbours[0], has_nan != 0 ? 0 : above,
                  place.fraction);
  }

  __device__ __forceinline__ void Top() const {
    __shared__ uint32_t collected;
    const core::CellRanks& work = ranking_.work;
    const auto wanted = static_cast<uint32_t>(work.k);
    const uint32_t k = core::Least(wanted, cell_.end);
    const auto room = static_cast<uint32_t>(ranking_.room);
    // Where too many members have the last key that counts, their positions are narrowed next.
    Bucket bucket = All();
    Key last_key = 0;
    bool ties = false;
    while (bucket.before + bucket.size > room) {
      if (bucket.bits == 0) {
        last_key = bucket.first;
        ties = true;
        bucket = {0, core::BitWidth(cell_.end), bucket.before, bucket.size};
      }
      bucket = Narrow(bucket, k - 1, ties ? &last_key : nullptr);
    }
    if (!ties) last_key = bucket.last();
    const uint32_t last_position = ties ? static_cast<uint32_t>(bucket.last()) : UINT32_MAX;
    __syncthreads();
    if (threadIdx.x == 0) collected = 0;
    __syncthreads();
    Sweep([&](Key key, uint32_t position) {
      if (key > last_key || (key == last_key && position > last_position)) return;
      const uint32_t place = atomicAdd(&collected, 1);
      keys_[place] = key;
      positions_[place] = position;
    });
    __syncthreads();
    const int64_t first = int64_t{cell_.index} * work.k;
    for (uint32_t own = threadIdx.x; own < collected; own += blockDim.x) {
      uint32_t rank = 0;
      for (uint32_t i = 0; i < collected; ++i) {
        rank += keys_[i] < keys_[own] || (keys_[i] == keys_[own] && positions_[i] < positions_[own])
                    ? 1
                    : 0;
      }
      if (rank < k)
        WriteTop(work, first + rank, keys_[own],
                 ranking_.map.FirstPosition(cell_.index) + positions_[own]);
    }
    for (uint32_t rank = k + threadIdx.x; rank < wanted; rank += blockDim.x)
      WriteTop(work, first + rank, 0, -1);
  }

 private:
  __device__ Bucket All() const { return {0, 8 * sizeof(Bits), 0, cell_.end}; }

  __device__ __forceinline__ Key KeyOf(Key bits) const {
    const auto sign = static_cast<Key>(ranking_.sign);
    const auto flip =
        static_cast<Key>(bits >= sign ? ranking_.flip_if_set : ranking_.flip_if_clear);
    return (bits & (sign - 1)) > static_cast<Key>(ranking_.greatest_size) ? 0 : bits ^ flip;
  }

  template <class Visit>
  __device__ __forceinline__ void Sweep(Visit visit) const {
    constexpr int kInFlight = 8;
#pragma unroll 1
    for (uint32_t next = threadIdx.x; next < cell_.end; next += kInFlight * blockDim.x) {
      uint32_t numbers[kInFlight];
      const std::byte* addresses[kInFlight];
      uint32_t positions[kInFlight];
      Bits loaded[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) numbers[i] = next + i * blockDim.x;
      ranking_.map.Find(cell_.data, numbers, cell_.end, addresses, positions);
#pragma unroll
      for (int i = 0; i < kInFlight; ++i)
        loaded[i] = numbers[i] < cell_.end ? core::LoadStored<Bits>(addresses[i], 0) : 0;
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (numbers[i] < cell_.end) visit(KeyOf(loaded[i]), positions[i]);
      }
    }
  }

  // The part of a bucket that holds a rank. Given a key, the bucket is of its members' positions.
  __device__ __forceinline__ Bucket Narrow(Bucket bucket, uint32_t rank, const Key* of_key) const {
    __shared__ Bucket found;
    const int shift = core::Greatest(bucket.bits - ranking_.digit_bits, 0);
    const int digits = 1 << ranking_.digit_bits;
    const Key span = bucket.last() - bucket.first;
    const bool by_position = of_key != nullptr;
    const Key tie = by_position ? *of_key : 0;
    __syncthreads();
    for (int i = static_cast<int>(threadIdx.x); i < digits; i += static_cast<int>(blockDim.x))
      counts_[i] = 0;
    __syncthreads();
    Sweep([&](Key key, uint32_t position) {
      const Key offset = (by_position ? position : key) - bucket.first;
      if (offset <= span && (!by_position || key == tie)) atomicAdd(&counts_[offset >> shift], 1);
    });
    __syncthreads();
    if (WarpInBlock() == 0) {
      // Each lane has a run of digits. It starts its sum in a bank of its own.
      const int run = digits / kWarpSize;
      int digit = LaneId() * run;
      uint32_t size = 0;
      for (int i = 0; i < run; ++i) size += counts_[digit + ((i + LaneId()) & (run - 1))];
      uint32_t end = size;
      for (int step = 1; step < kWarpSize; step *= 2) {
        const uint32_t earlier = __shfl_up_sync(kAllLanes, end, step);
        if (LaneId() >= step) end += earlier;
      }
      uint32_t before = bucket.before + end - size;
      if (rank >= before && rank < before + size) {
        for (; rank >= before + counts_[digit]; ++digit) before += counts_[digit];
        found = {bucket.first + (static_cast<Key>(digit) << shift), shift, before, counts_[digit]};
      }
    }
    __syncthreads();
    return found;
  }

  const Ranking& ranking_;
  const Band cell_;
  Key* keys_;
  uint32_t* positions_;
  uint32_t* counts_;
};

template <class Bits>
__global__ void __launch_bounds__(kMostThreads, 2)
    RankCells(const __grid_constant__ Ranking ranking) {
  const core::CellRanks& work = ranking.work;
  const int64_t count = int64_t{ranking.map.bands} * ranking.map.columns.value;
  for (int64_t number = blockIdx.x; number < count; number += gridDim.x) {
    Band cell = ranking.map.CellAt(static_cast<uint32_t>(number));
    cell.data += cell.begin * ranking.map.stride;
    cell.end -= cell.begin;
    cell.begin = 0;
    const Selection<Bits> selection(ranking, cell);
#pragma unroll 1
    for (int i = work.planes.median.values != nullptr ? -1 : 0; i < work.quantiles; ++i) {
      selection.Quantile(i < 0 ? 0.5 : work.q[i], i < 0 ? work.planes.median : work.planes.quantile,
                         i < 0 ? int64_t{cell.index} : int64_t{cell.index} * work.quantiles + i);
    }
    if (work.k > 0) selection.Top();
  }
}

}  // namespace

Ranking Ranking::For(const core::CellRanks& work) {
  const int64_t members = work.cells.members();
  const int bits = 8 * core::Info(work.dtype).bytes;
  const uint64_t sign = uint64_t{1} << (bits - 1);
  Ranking ranking{.work = work,
                  .map = CellMap::Of(work.cells, work.dtype),
                  .threads = members <= 2048    ? kWarpSize
                             : members <= 32768 ? 128
                                                : kMostThreads,
                  .digit_bits = members <= 2048 ? 8 : 11,
                  .sign = sign,
                  .greatest_size = sign,
                  .flip_if_clear = core::IsUnsigned(work.dtype) ? sign - 1 + sign : sign - 1};
  ranking.room = std::max(2 * work.k, ranking.threads);
  ranking.flip_if_set = core::IsFloat(work.dtype) ? 0 : ranking.flip_if_clear;
  if (core::IsFloat(work.dtype)) {  // That of an infinity.
    const int fraction_bits = work.dtype == DType::kF64   ? 52
                              : work.dtype == DType::kF32 ? 23
                              : work.dtype == DType::kF16 ? 10
                                                          : 7;
    ranking.greatest_size = (sign - 1) >> fraction_bits << fraction_bits;
  }
  return ranking;
}

const void* RankCellsKernel(int bytes) {
  if (bytes == 2) return reinterpret_cast<const void*>(&RankCells<uint16_t>);
  return bytes == 4 ? reinterpret_cast<const void*>(&RankCells<uint32_t>)
                    : reinterpret_cast<const void*>(&RankCells<uint64_t>);
}

}  // namespace warpfold::cuda
