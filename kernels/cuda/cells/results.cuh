// Writes the results of a thread's cells.
//
// Rounding keeps order, so where both bounds of an interval round to one value, the exact number
// between them does too. Any other result is left undecided: it gets a NaN with every bit set,
// which no result is, and its cell is listed for the exact kernel.

#ifndef WARPFOLD_KERNELS_CUDA_CELLS_RESULTS_CUH_
#define WARPFOLD_KERNELS_CUDA_CELLS_RESULTS_CUH_

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "kernels/cuda/cells/intervals.cuh"
#include "kernels/cuda/cells/pass.h"
#include "kernels/exact/element.h"

namespace warpfold::cuda {

// What one load or store can move.
template <class T, int kCount>
struct alignas(core::Least<size_t>(kCount * sizeof(T), 16)) Packet {
  T x[kCount];
};

// The cells of one slot, which lie `spacing` columns apart.
struct Slot {
  uint32_t cell = 0;   // The number of the first.
  uint32_t index = 0;  // Its index in the result.
  uint32_t spacing = 1;
  int count = 1;
  uint32_t members = 0;  // Of each.
};

__device__ __noinline__ inline void LeaveUndecided(const CellPass& pass, uint32_t cell,
                                                   uint32_t members) {
  PassCounts& counts = *pass.counts;
  if (members <= pass.short_members) {
    if (static_cast<volatile uint32_t&>(counts.undecided) > pass.undecided_room) return;
    const uint32_t place = atomicAdd(&counts.undecided, 1);
    if (place < pass.undecided_room) pass.undecided[place] = cell;
    return;
  }
  const uint32_t state = atomicAdd(&counts.long_cells, 1);
  const int words = pass.layout.words + 1;
  for (int i = 0; i < words; ++i) pass.states[int64_t{state} * words + i] = 0;
  const uint32_t shares = core::CeilDiv(members, pass.ShareLength(members));
  Share* const first = pass.shares + atomicAdd(&counts.shares, shares);
  for (uint32_t i = 0; i < shares; ++i) first[i] = {cell, state, i};
}

// The narrow types of results. Round() is to nearest, straight from the double.
struct ToF32 {
  using Element = core::Element<DType::kF32>;
  using Bits = uint32_t;
  static constexpr Bits kNan = 0x7fc00000;
  __device__ __forceinline__ static Bits Round(double x) {
    return __float_as_uint(__double2float_rn(x));
  }
};

struct ToBf16 {
  using Element = core::Element<DType::kBF16>;
  using Bits = uint16_t;
  static constexpr Bits kNan = 0x7fc0;
  __device__ __forceinline__ static Bits Round(double x) {
    return static_cast<__nv_bfloat16_raw>(__double2bfloat16(x)).x;
  }
};

struct ToF16 {
  using Element = core::Element<DType::kF16>;
  using Bits = uint16_t;
  static constexpr Bits kNan = 0x7e00;
  __device__ __forceinline__ static Bits Round(double x) {
    return __half_as_ushort(__double2half(x));
  }
};

struct ToF64 {
  using Element = core::Element<DType::kF64>;
  using Bits = uint64_t;
  static constexpr Bits kNan = core::kNanBits;
  __device__ __forceinline__ static Bits Round(double x) { return core::ToBits(x); }
};

// For one cell and any operations, or for up to kCount cells and one operation. Their tallies then
// need not outlast it, which spares registers.
template <int kCount>
class ResultWriter {
 public:
  __device__ __forceinline__ ResultWriter(const CellPass& pass, Slot slot)
      : pass_(pass), slot_(slot) {}

  __device__ __forceinline__ uint32_t members() const {
    return slot_.members + (pass_.initial != nullptr ? 1 : 0);
  }
  __device__ __forceinline__ int64_t first_position() const {
    return pass_.map.FirstPosition(slot_.index);
  }
  __device__ __forceinline__ const core::ReducerOptions& options() const {
    return pass_.layout.options;
  }
  __device__ __forceinline__ bool to_double() const {
    return options().result_dtype == DType::kF64;
  }

  // Calls write(op), which must call one of the functions below, for each operation.
  template <class Write>
  __device__ __forceinline__ void ForEachOp(Write write) {
#pragma unroll 1
    for (plane_ = 0; plane_ < (kCount == 1 ? pass_.op_count : 1); ++plane_) {
      valid_ = true;
      write(pass_.ops[plane_]);
      if (core::Verdict* const verdicts = pass_.planes[plane_].verdicts) {
        Store<core::Verdict>(
            verdicts, [&](int) { return valid_ ? core::Verdict::kValid : core::Verdict::kNull; });
      }
    }
#pragma unroll 1
    for (; undecided_ != 0; undecided_ &= undecided_ - 1) {
      const int i = __ffs(static_cast<int>(undecided_)) - 1;
      if (i < slot_.count) LeaveUndecided(pass_, slot_.cell + i * slot_.spacing, slot_.members);
    }
  }

  // Whether a result is null depends only on the number of members, so all of these are or none.
  __device__ __forceinline__ void SetNull() { valid_ = false; }

  // value(i) gives the bits of an integer or a bool.
  template <class Value>
  __device__ __forceinline__ void Words(Value value) const {
    const core::Plane& plane = pass_.planes[plane_];
    if (plane.dtype == DType::kBool) return Store<uint8_t>(plane.values, value);
    Store<uint64_t>(plane.values, value);
  }

  // A bound that is NaN stands for a result that is.
  __device__ __forceinline__ void Floats(const Interval (&bounds)[kCount]) {
    const DType to = options().result_dtype;
    if (to == DType::kF32) return Round<ToF32>(bounds);
    if (to == DType::kBF16) return Round<ToBf16>(bounds);
    return to == DType::kF64 ? Round<ToF64>(bounds) : Round<ToF16>(bounds);
  }

 private:
  template <class To>
  __device__ __forceinline__ void Round(const Interval (&bounds)[kCount]) {
    using Bits = typename To::Bits;
    constexpr auto kUndecided = static_cast<Bits>(~uint64_t{0});
    Bits bits[kCount];
    bool exact = true;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      bits[i] = To::Round(bounds[i].up);
      exact &= bounds[i].down == bounds[i].up;
    }
    if (!exact) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const bool proved = bounds[i].down == bounds[i].up || To::Round(bounds[i].down) == bits[i];
        bits[i] = isnan(bounds[i].up) ? To::kNan : proved ? bits[i] : kUndecided;
        undecided_ |= bits[i] == kUndecided ? 1U << i : 0;
      }
    }
    const core::Plane& plane = pass_.planes[plane_];
    if (sizeof(Bits) == 8 || plane.dtype == options().result_dtype) {
      return Store<Bits>(plane.values, [&](int i) { return bits[i]; });
    }
    // A plane of words holds the double of the same value.
    Store<uint64_t>(plane.values, [&](int i) -> uint64_t {
      const double x = To::Element::Widen(core::BitCast<typename To::Element::Stored>(bits[i]));
      return bits[i] == kUndecided ? ~uint64_t{0}
             : bits[i] == To::kNan ? core::kNanBits
                                   : core::ToBits(x);
    });
  }

  template <class T, class Value>
  __device__ __forceinline__ void Store(void* values, Value value) const {
    Packet<T, kCount> packet;
#pragma unroll
    for (int i = 0; i < kCount; ++i) packet.x[i] = static_cast<T>(value(i));
    T* const first = static_cast<T*>(values) + slot_.index;
    const uint32_t step = slot_.spacing * pass_.map.column_step;
    if (kCount == 1 || (step == 1 && slot_.count == kCount &&
                        reinterpret_cast<uintptr_t>(first) % alignof(Packet<T, kCount>) == 0)) {
      *reinterpret_cast<Packet<T, kCount>*>(first) = packet;
    } else if constexpr (kCount > 1) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (i < slot_.count) first[i * step] = packet.x[i];
      }
    }
  }

  const CellPass& pass_;
  const Slot slot_;
  int plane_ = 0;
  bool valid_ = true;
  uint32_t undecided_ = 0;  // A bit for each cell.
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_CELLS_RESULTS_CUH_
