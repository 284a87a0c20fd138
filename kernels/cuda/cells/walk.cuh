// The kernel that reads the members of cells, and the one that joins the parts of long cells. Each
// type has a .cu file of its own, so that they compile side by side.

#ifndef WARPFOLD_KERNELS_CUDA_CELLS_WALK_CUH_
#define WARPFOLD_KERNELS_CUDA_CELLS_WALK_CUH_

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/cells/pass.h"
#include "kernels/cuda/cells/readers.cuh"
#include "kernels/cuda/cells/results.cuh"
#include "kernels/cuda/cells/tallies.cuh"

namespace warpfold::cuda {

// What the teams across a band, or across a part of one, are to do.
struct Assignment {
  bool idle = true;
  uint32_t band = 0;
  uint32_t part = 0;
  int64_t tallies = -1;  // Where those of its columns go, or negative if it is the whole band.

  // With offsets the parts come first, so that no long segment is last to finish.
  __device__ __forceinline__ static Assignment At(const CellPass& pass, uint32_t number) {
    const int64_t tallies = int64_t{number} * pass.map.columns.value;
    if (pass.map.offsets == nullptr) {
      const uint32_t part = pass.bands.Quotient(number);
      return {false, number - part * pass.bands.value, part, pass.parts > 1 ? tallies : -1};
    }
    if (number >= pass.parts) {
      number -= pass.parts;
      if (pass.filled == nullptr) return {false, number};
      return number < pass.counts->filled ? Assignment{false, pass.filled[number]} : Assignment{};
    }
    if (number >= pass.counts->parts) return {};
    return {false, pass.segment_parts[number].segment, pass.segment_parts[number].part, tallies};
  }
};

// Vectors need a slot's columns side by side. Single loads need those of neighbouring lanes so.
template <int kColumns>
__device__ __forceinline__ uint32_t FirstColumn(const CellPass& pass, uint32_t slot) {
  return kColumns > 1 && pass.vectors ? slot * kColumns : slot;
}

template <int kColumns>
__device__ __forceinline__ Slot SlotAt(const CellPass& pass, uint32_t band, Band first,
                                       uint32_t column) {
  const uint32_t columns = pass.map.columns.value;
  Slot slot{.cell = band * columns + column,
            .index = first.index,
            .count = kColumns,
            .members = first.end - first.begin};
  if (kColumns > 1 && !pass.vectors) {
    slot.spacing = pass.slots;
#pragma unroll
    for (int i = 1; i < kColumns; ++i) slot.count -= i * slot.spacing < columns - column ? 0 : 1;
  }
  return slot;
}

template <class T>
__device__ __noinline__ void WriteAlone(const CellPass& pass, uint32_t cell, uint32_t index,
                                        uint32_t members, T tally) {
  ResultWriter<1> writer(pass, {.cell = cell, .index = index, .members = members});
  const T one[] = {tally};
  T::Write(one, writer);
}

template <class T, int kColumns>
__device__ __forceinline__ void Write(const CellPass& pass, Slot slot,
                                      const T (&tallies)[kColumns]) {
  if constexpr (kColumns > 1) {
    bool together = pass.op_count == 1;
    if constexpr (requires { tallies[0].ordinary(); }) {
#pragma unroll
      for (const T& tally : tallies) together &= tally.ordinary();
    }
    if (!together) {
      T copies[kColumns];  // In local memory, so that no register is saved around the calls.
#pragma unroll
      for (int i = 0; i < kColumns; ++i) copies[i] = tallies[i];
#pragma unroll 1
      for (int i = 0; i < slot.count; ++i) {
        WriteAlone(pass, slot.cell + i * slot.spacing,
                   slot.index + i * slot.spacing * pass.map.column_step, slot.members, copies[i]);
      }
      return;
    }
  }
  ResultWriter<kColumns> writer(pass, slot);
  T::Write(tallies, writer);
}

template <class T>
inline constexpr bool kTakesInitial = false;
template <class Float, class Number>
inline constexpr bool kTakesInitial<Sums<Float, Number, false>> = true;

template <class E, class T, int kColumns>
__device__ __forceinline__ void AddInitial(const CellPass& pass, Slot slot,
                                           T (&tallies)[kColumns]) {
  using Stored = typename E::Stored;
  const Stored* const first = reinterpret_cast<const Stored*>(pass.initial) + slot.index;
  Stored values[kColumns];
#pragma unroll
  for (int i = 0; i < kColumns; ++i)
    values[i] = i < slot.count ? first[i * slot.spacing * pass.map.column_step] : Stored{};
#pragma unroll
  for (int i = 0; i < kColumns; ++i) tallies[i].Add(E::Widen(values[i]), 0);
}

template <class E, class T, int kColumns>
__global__ void __launch_bounds__(kBlockSize, kColumns * sizeof(T) > 48 ? 6 : 8)
    Walk(const __grid_constant__ CellPass pass) {
  const CellMap& map = pass.map;
  LetNextKernelStart();
  if (pass.clears_counts && blockIdx.x == 0) {
    if (threadIdx.x == 0) *pass.counts = {};
    __syncthreads();
  }
  const int lanes = 1 << pass.lane_bits;
  const int lane = static_cast<int>(threadIdx.x) & (lanes - 1);
  const uint64_t team = (uint64_t{blockIdx.x} * kBlockSize + threadIdx.x) >> pass.lane_bits;
  uint32_t number = pass.across.Quotient(static_cast<uint32_t>(team));
  uint32_t slot = static_cast<uint32_t>(team) - number * pass.across.value;
  if (pass.tiled) {
    const uint32_t tile = pass.assignments.Quotient(number);
    number -= tile * pass.assignments.value;
    slot += tile * pass.across.value;
  }
  Assignment mine =
      team < pass.teams && slot < pass.slots ? Assignment::At(pass, number) : Assignment{};
  const Band band = mine.idle ? Band{} : map.BandAt(mine.band);
  // The teams of a segment that was cut leave it to those of its parts.
  mine.idle |=
      map.offsets != nullptr && mine.tallies < 0 && band.end - band.begin > pass.part_members;
  if (__all_sync(kAllLanes, mine.idle)) return;

  // Only teams of one lane take several slots, so the lanes of a warp merge together.
  do {
    const uint32_t column = FirstColumn<kColumns>(pass, slot);
    Band part = map.Column(band, column);
    const Slot cells = SlotAt<kColumns>(pass, mine.band, part, column);
    part.begin = core::Least(part.end, part.begin + mine.part * pass.part_members);
    part.end = mine.idle ? part.begin : core::Least(part.end, part.begin + pass.part_members);

    T tallies[kColumns];
#pragma unroll
    for (T& tally : tallies) tally = T::Start(pass, mine.idle ? 0 : cells.index);
    Reader<E>{map, part, lane, lanes}.Read(pass.vectors, cells, tallies);
#pragma unroll
    for (T& tally : tallies) MergeTeam(tally, lanes);

    if (mine.idle || lane != 0) return;
    if constexpr (kTakesInitial<T>) {
      if (pass.initial != nullptr && mine.part == 0) AddInitial<E>(pass, cells, tallies);
    }
    if (mine.tallies >= 0) {
      T* const first = reinterpret_cast<T*>(pass.tallies) + mine.tallies + column;
#pragma unroll
      for (int i = 0; i < kColumns; ++i) {
        if (i < cells.count) first[i * cells.spacing] = tallies[i];
      }
    } else {
      Write(pass, cells, tallies);
    }
    slot += pass.across.value;
  } while (kColumns > 1 && !pass.tiled && slot < pass.slots);
}

// A team for each cell that has parts. The fewer those cells are, the larger the teams, up to a
// block.
template <class T>
__global__ void __launch_bounds__(kJoinBlockSize, kJoinBlocks)
    Join(const __grid_constant__ CellPass pass) {
  constexpr int kWarps = kJoinBlockSize / kWarpSize;
  alignas(T) __shared__ std::byte warp_bytes[kWarps * sizeof(T)];
  T* const of_warps = reinterpret_cast<T*>(warp_bytes);
  const CellMap& map = pass.map;
  const bool segmented = map.offsets != nullptr;
  LetNextKernelStart();
  AwaitKernelBefore();
  const int64_t count =
      int64_t{segmented ? pass.counts->cut_segments : map.bands} * map.columns.value;
  const int64_t stride = segmented ? map.columns.value : count;
  const int64_t most_parts = pass.parts;
  int lanes = segmented ? 4 : 1;
  while (lanes < kJoinBlockSize && int64_t{2} * lanes <= most_parts &&
         2 * lanes * count <= int64_t{gridDim.x} * kJoinBlockSize)
    lanes *= 2;
  const int lane = static_cast<int>(threadIdx.x) & (lanes - 1);
  const int teams = kJoinBlockSize / lanes;

  for (int64_t first = int64_t{blockIdx.x} * teams; first < count;
       first += int64_t{gridDim.x} * teams) {
    // Teams beyond the last cell repeat it, and write nothing.
    const int64_t own = first + threadIdx.x / lanes;
    auto cell = static_cast<uint32_t>(core::Least(own, count - 1));
    const T* parts = reinterpret_cast<const T*>(pass.tallies) + cell;
    if (segmented) {
      const uint32_t which = map.columns.Quotient(cell);
      const uint32_t column = cell - which * map.columns.value;
      const SegmentPart cut = pass.cut_segments[which];
      cell = cut.segment * map.columns.value + column;
      parts = reinterpret_cast<const T*>(pass.tallies) + cut.part * stride + column;
    }
    const Band band = map.CellAt(cell);
    const Slot slot{.cell = cell, .index = band.index, .members = band.end - band.begin};
    const uint32_t part_count = core::CeilDiv(slot.members, pass.part_members);
    T tally[] = {T::Start(pass, slot.index)};
    constexpr int kInFlight = sizeof(T) <= 24 ? 8 : 4;
    for (uint32_t part = lane; part < part_count; part += kInFlight * lanes) {
      T loaded[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i)
        loaded[i] = parts[core::Least(part + i * lanes, part_count - 1) * stride];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (part + i * lanes < part_count) tally[0].Merge(loaded[i]);
      }
    }
    MergeTeam(tally[0], core::Least(lanes, int{kWarpSize}));
    if (lanes > kWarpSize) {
      __syncthreads();
      if (LaneId() == 0) of_warps[WarpInBlock()] = tally[0];
      __syncthreads();
      for (int i = 1; lane == 0 && i < lanes / kWarpSize; ++i)
        tally[0].Merge(of_warps[WarpInBlock() + i]);
    }
    if (lane == 0 && own < count) {
      Write(pass, slot, tally);
    }
  }
}

// A wide slot has a vector's columns, as far as registers hold their tallies.
template <class E, class T, bool kWide = true>
CellKernels KernelsOf() {
  CellKernels kernels{.walk = reinterpret_cast<const void*>(&Walk<E, T, 1>),
                      .join = reinterpret_cast<const void*>(&Join<T>),
                      .tally_bytes = sizeof(T)};
  if constexpr (kWide) {
    constexpr int kColumns =
        core::Least<int>(16 / sizeof(typename E::Stored), sizeof(T) <= 16   ? 8
                                                          : sizeof(T) <= 32 ? 4
                                                                            : 2);
    kernels.wide_walk = reinterpret_cast<const void*>(&Walk<E, T, kColumns>);
    kernels.columns = kColumns;
  }
  return kernels;
}

template <class E, bool kSquares>
CellKernels SumKernels([[maybe_unused]] bool precise) {
  using Float = typename E::Float;
  if constexpr (std::is_same_v<Float, float>) {
    if (!precise) return KernelsOf<E, Sums<float, Interval, kSquares>>();
  }
  return KernelsOf<E, Sums<Float, PreciseInterval, kSquares>>();
}

template <DType kType>
CellKernels CellKernelsFor(TallyKind tally, [[maybe_unused]] bool precise) {
  using E = core::Element<kType>;
  if constexpr (core::IsFloat(kType)) {
    switch (tally) {  // clang-format off
      case TallyKind::kSum: return SumKernels<E, false>(precise);
      case TallyKind::kMoments: return SumKernels<E, true>(precise);
      case TallyKind::kExtremes: return KernelsOf<E, Extremes<typename E::Float>>();
      case TallyKind::kPosition: return KernelsOf<E, Position<typename E::Float>>();
      case TallyKind::kNonzeros: return KernelsOf<E, Nonzeros, false>();
      case TallyKind::kExponentials: return KernelsOf<E, Exponentials, false>();
    }  // clang-format on
  } else if (tally == TallyKind::kSum) {
    return KernelsOf<E, ByteSum, false>();
  }
  return {};
}

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_CELLS_WALK_CUH_
