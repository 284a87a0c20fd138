// Sums the undecided cells again, into exact states. Each lane has one in shared memory. While such
// cells are few, a whole warp takes each; when they are many, a lane does. Long ones come in
// shares, which warps merge in global memory.

#include <cstddef>
#include <cstdint>

#include "kernels/backend/passes/peaks.h"
#include "kernels/cuda/accumulators/atomics.cuh"
#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/cells/pass.h"
#include "kernels/cuda/grouped/finalize.cuh"
#include "kernels/exact/element.h"
#include "kernels/reducers/totals.h"
#include "kernels/reducers/update.h"

namespace warpfold::cuda {
namespace {

using core::Reducer;
using core::Word;
// A member adds less than 2^32 to any limb, so the carries of a whole cell can wait.
static_assert(core::Cells::kMostMembers << core::kDigitBits <= int64_t{1} << 62);

using CellSums = core::ReducerList<core::reducer::Sum, core::reducer::SumSquares>;

__device__ __forceinline__ core::Words LaneState() {
  extern __shared__ Word lane_words[];
  return {lane_words + LaneId(), kWarpSize};
}

__device__ __forceinline__ uint64_t LoadBits(const void* address, int bytes) {
  if (bytes == 4) return *static_cast<const uint32_t*>(address);
  if (bytes == 8) return *static_cast<const uint64_t*>(address);
  return bytes == 2 ? *static_cast<const uint16_t*>(address)
                    : *static_cast<const uint8_t*>(address);
}

__device__ bool IsUndecided(const CellPass& pass, int op, uint32_t index) {
  const core::Plane& plane = pass.planes[op];
  const bool integer =
      pass.ops[op] == Op::kSum && !core::IsFloat(pass.dtype) && !pass.layout.options.as_float;
  if (pass.ops[op] == Op::kCount || integer) return false;
  const int bytes = core::ElementBytes(plane.dtype);
  const uint64_t bits =
      LoadBits(static_cast<const std::byte*>(plane.values) + int64_t{index} * bytes, bytes);
  return bits == ~uint64_t{0} >> (64 - 8 * bytes);
}

__device__ __forceinline__ double Widen(DType dtype, uint64_t bits) {
  return core::VisitElement(dtype, [bits]<class E>(E) -> double {
    return E::Widen(core::FromLowBits<typename E::Stored>(bits));
  });
}

__device__ __noinline__ void AddMember(const CellPass& pass, uint64_t bits, uint32_t index) {
  core::Real<double> member{Widen(pass.dtype, bits)};
  if (pass.peaks != nullptr) member.x = core::TermAt(member.x - pass.peaks[index]);
  CellSums::ForEach(pass.layout.reducers, [&]<class R>(R) {
    core::AddPair<R, core::Exclusive>(pass.layout, LaneState(), member, member, 0);
  });
}

// Leaves the sums of a team's members in each of its lanes, with any initial one if the part is
// its cell's `first`. Every lane of the warp must call it.
__device__ __noinline__ void SumExactly(const CellPass& pass, Band part, bool first, int lanes) {
  constexpr int kInFlight = 8;
  const core::Layout& layout = pass.layout;
  const core::Words state = LaneState();
  const int bytes = core::ElementBytes(pass.dtype);
  for (int i = 0; i < layout.words; ++i) state[i] = 0;
  if (pass.initial != nullptr && first && (LaneId() & (lanes - 1)) == 0)
    AddMember(pass, LoadBits(pass.initial + int64_t{part.index} * bytes, bytes), part.index);
  for (uint32_t next = part.begin + (LaneId() & (lanes - 1)); next < part.end;
       next += kInFlight * lanes) {
    uint32_t numbers[kInFlight];
    const std::byte* addresses[kInFlight];
    uint32_t positions[kInFlight];
    uint64_t bits[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) numbers[i] = next + i * lanes;
    pass.map.Find(part.data, numbers, part.end, addresses, positions);
#pragma unroll
    for (int i = 0; i < kInFlight; ++i)
      bits[i] = numbers[i] < part.end ? LoadBits(addresses[i], bytes) : 0;
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (numbers[i] < part.end) AddMember(pass, bits[i], part.index);
    }
  }
  __syncwarp();
  if (lanes == 1) return;
  CellSums::ForEach(layout.reducers, [&]<class R>(R) {
    const core::Words words = state + layout.slot(R::kId).offset;
    words[0] = TeamOr(static_cast<uint32_t>(words[0]), lanes);
    for (int i = 1; i < layout.slot(R::kId).words; ++i) words[i] = TeamSum(words[i], lanes);
  });
}

// Writes a cell's undecided results from the lane's state, if the lane `has` one. The warp has one
// arena, so the rare lanes that need it take turns. Every lane must call it.
__device__ __noinline__ void Finish(const CellPass& pass, bool has, Band cell) {
  __shared__ core::Arena arena;
  const core::Layout& layout = pass.layout;
  const core::Words state = LaneState();
  if (layout.reducers.Has(Reducer::kCount))
    state[layout.slot(Reducer::kCount).offset] =
        cell.end - cell.begin + (pass.initial != nullptr ? 1 : 0);
  for (int op = 0; op < pass.op_count; ++op) {
    const bool open = has && IsUndecided(pass, op, cell.index);
    core::Outcome outcome{0};
    if (open) outcome = FinalizeOne(layout, core::QuickTotals{{layout, state}}, pass.ops[op]);
    uint32_t hard = __ballot_sync(kAllLanes, outcome.verdict == core::Verdict::kUndecided);
    for (; hard != 0; hard &= hard - 1) {
      if (LaneId() == __ffs(static_cast<int>(hard)) - 1)
        outcome = FinalizeExactly(pass.ops[op], layout, state, arena);
      __syncwarp();
    }
    if (open) pass.planes[op].Write(cell.index, outcome);
  }
}

__device__ bool HasUndecided(const CellPass& pass, uint32_t index) {
  bool has = false;
  for (int op = 0; op < pass.op_count; ++op) has |= IsUndecided(pass, op, index);
  return has;
}

// Equal members have no spread, which bounds can never prove, and which long integers prove slowly.
// Returns whether the cell still has an undecided result. Every lane of the warp must call it.
__device__ __noinline__ bool DecideConstant(const CellPass& pass, bool has, Band cell, int lanes) {
  const int bytes = core::ElementBytes(pass.dtype);
  const auto member = [&](uint32_t number) {
    const std::byte* address[1];
    uint32_t position[1];
    pass.map.Find(cell.data, {number}, cell.end, address, position);
    return LoadBits(address[0], bytes);
  };
  const uint64_t first = has ? member(cell.begin) : 0;
  bool varies = !has || !isfinite(Widen(pass.dtype, first));
  for (uint32_t next = cell.begin + (LaneId() & (lanes - 1)); !varies && next < cell.end;
       next += lanes)
    varies = member(next) != first;
  varies = TeamOr(varies ? 1 : 0, lanes) != 0;
  const bool leads = (LaneId() & (lanes - 1)) == 0;
  for (int op = 0; leads && !varies && op < pass.op_count; ++op) {
    const bool spread = pass.ops[op] == Op::kVar || pass.ops[op] == Op::kStd;
    if (spread && IsUndecided(pass, op, cell.index)) pass.planes[op].Write(cell.index, {0});
  }
  return TeamOr(leads && has && HasUndecided(pass, cell.index) ? 1 : 0, lanes) != 0;
}

__device__ __forceinline__ void DecideShort(const CellPass& pass, bool has, Band cell, int lanes) {
  if (pass.layout.reducers.Has(Reducer::kSumSquares)) has = DecideConstant(pass, has, cell, lanes);
  if (!__any_sync(kAllLanes, has)) return;
  SumExactly(pass, has ? cell : Band{}, has, lanes);
  Finish(pass, has && (LaneId() & (lanes - 1)) == 0, cell);
}

__device__ void DecideListed(const CellPass& pass, uint32_t count) {
  int teams = 1;
  while (teams < kWarpSize && teams * gridDim.x < count) teams *= 2;
  const int lanes = kWarpSize / teams;
  for (uint32_t first = blockIdx.x * teams; first < count; first += gridDim.x * teams) {
    const uint32_t own = first + LaneId() / lanes;
    DecideShort(pass, own < count, own < count ? pass.map.CellAt(pass.undecided[own]) : Band{},
                lanes);
  }
}

// For when there were more than the list has room for.
__device__ void DecideMarked(const CellPass& pass) {
  const int64_t count = int64_t{pass.map.bands} * pass.map.columns.value;
  for (int64_t first = int64_t{blockIdx.x} * kWarpSize; first < count;
       first += int64_t{gridDim.x} * kWarpSize) {
    const bool exists = first + LaneId() < count;
    const Band cell = exists ? pass.map.CellAt(static_cast<uint32_t>(first + LaneId())) : Band{};
    const bool has =
        exists && cell.end - cell.begin <= pass.short_members && HasUndecided(pass, cell.index);
    if (__any_sync(kAllLanes, has)) DecideShort(pass, has, cell, 1);
  }
}

// The warp that adds a cell's last share finishes it.
__device__ void DecideShare(const CellPass& pass, Share share) {
  const core::Layout& layout = pass.layout;
  const Band cell = pass.map.CellAt(share.cell);
  const uint32_t length = pass.ShareLength(cell.end - cell.begin);
  Band part = cell;
  part.begin += share.number * length;
  part.end = core::Least(cell.end, part.begin + length);
  SumExactly(pass, part, share.number == 0, kWarpSize);

  Word* const total = pass.states + int64_t{share.state} * (layout.words + 1);
  const core::Words state = LaneState();
  CellSums::ForEach(layout.reducers, [&]<class R>(R) {
    const core::Slot slot = layout.slot(R::kId);
    if (LaneId() == 0)
      GlobalAccess::Or(&total[slot.offset], static_cast<uint32_t>(state[slot.offset]));
    for (int i = slot.offset + 1 + LaneId(); i < slot.offset + slot.words; i += kWarpSize) {
      if (state[i] != 0) GlobalAccess::Add(&total[i], state[i]);
    }
  });
  __threadfence();
  __syncwarp();
  const bool last = LaneId() == 0 && atomicAdd(Atomic(&total[layout.words]), 1) + 1 ==
                                         core::CeilDiv(cell.end - cell.begin, length);
  if (last) {
    __threadfence();
    for (int i = 0; i < layout.words; ++i) state[i] = static_cast<volatile Word*>(total)[i];
  }
  Finish(pass, last, cell);
}

__global__ void __launch_bounds__(kWarpSize) Decide(const __grid_constant__ CellPass pass) {
  AwaitKernelBefore();
  const PassCounts counts = *pass.counts;
  for (uint32_t i = blockIdx.x; i < counts.shares; i += gridDim.x)
    DecideShare(pass, pass.shares[i]);
  if (counts.undecided > pass.undecided_room) return DecideMarked(pass);
  DecideListed(pass, counts.undecided);
}

}  // namespace

const void* DecideCellsKernel() { return reinterpret_cast<const void*>(&Decide); }

}  // namespace warpfold::cuda
