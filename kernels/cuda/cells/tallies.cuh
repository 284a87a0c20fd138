// What a thread keeps in registers for one cell. Each kind has:
//   Start(pass, index)       one with no members, for the cell with that index in the result;
//   Add(x, position)         takes a member;
//   Merge(other)             takes another tally's members;
//   Write(tallies, writer)   writes the results of some cells. finalize.h defines those.
// Write() takes several cells at once only for one operation, and if a kind has ordinary(), only
// those that are.

#ifndef WARPFOLD_KERNELS_CUDA_CELLS_TALLIES_CUH_
#define WARPFOLD_KERNELS_CUDA_CELLS_TALLIES_CUH_

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernels/backend/passes/peaks.h"
#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/cells/intervals.cuh"
#include "kernels/cuda/cells/results.cuh"

namespace warpfold::cuda {

// Gives each lane the tally of its team. Every lane of the warp must call it.
template <class T>
__device__ __forceinline__ void MergeTeam(T& tally, int lanes) {
  struct Words {
    uint32_t x[sizeof(T) / sizeof(uint32_t)];
  };
#pragma unroll 1
  for (int step = lanes / 2; step > 0; step /= 2) {
    auto words = core::BitCast<Words>(tally);
#pragma unroll
    for (uint32_t& word : words.x) word = __shfl_xor_sync(kAllLanes, word, step);
    tally.Merge(core::BitCast<T>(words));
  }
}

template <class Float>
struct NanFlag {};

template <>
struct NanFlag<double> {
  uint32_t has_nan = 0;
};

// The sum of the members, and with kSquares, that of their squares.
template <class Float, class Number, bool kSquares>
struct Sums : NanFlag<Float> {
  static constexpr bool kDoubles = std::is_same_v<Float, double>;

  __device__ __forceinline__ static Sums Start(const CellPass& /*pass*/, uint32_t /*index*/) {
    return {};
  }

  __device__ __forceinline__ void Add(Float x, uint32_t /*position*/) {
    sums[0].Add(x);
    if constexpr (kSquares) sums[1].AddSquare(x);
    if constexpr (kDoubles) this->has_nan |= isnan(x) ? 1 : 0;
  }

  __device__ __forceinline__ void Merge(const Sums& other) {
    sums[0].Merge(other.sums[0]);
    if constexpr (kSquares) sums[1].Merge(other.sums[1]);
    if constexpr (kDoubles) this->has_nan |= other.has_nan;
  }

  template <int kCount>
  __device__ __forceinline__ static void Write(const Sums (&cells)[kCount],
                                               ResultWriter<kCount>& out) {
    out.ForEachOp([&](Op op) {
      if (op == Op::kCount) return out.Words([&](int) { return out.members(); });
      Interval bounds[kCount];
      Bound(op, cells, out, bounds);
      out.Floats(bounds);
    });
  }

  template <int kCount>
  __device__ __forceinline__ static void Bound(Op op, const Sums (&cells)[kCount],
                                               ResultWriter<kCount>& out,
                                               Interval (&bounds)[kCount]) {
    const bool spread = kSquares && (op == Op::kVar || op == Op::kStd);
    const bool of_squares = kSquares && op != Op::kSum && op != Op::kMean;
    const double n = out.members();
    const double divisor = spread ? n - static_cast<double>(out.options().ddof) : n;
    const bool divides = spread || op == Op::kMean;
    if (divides && divisor <= 0) {
      out.SetNull();
#pragma unroll
      for (Interval& each : bounds) each = {NAN, NAN};
      return;
    }

    Number numbers[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) numbers[i] = cells[i].total(of_squares);
    if (spread) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) numbers[i] = numbers[i].Comoment(n, cells[i].sums[0]);
    }
#pragma unroll 1
    for (int left = spread ? 2 : divides ? 1 : 0; left > 0; --left) {
      const auto by = Reciprocal::Of(left == 2 ? n : divisor);
#pragma unroll
      for (Number& number : numbers) number = number.Over(by);
    }
    if (kSquares && (op == Op::kStd || op == Op::kL2)) {
#pragma unroll
      for (Number& number : numbers) number = number.Root();
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      bounds[i] = numbers[i].Bounds(out.to_double());
    }
    if constexpr (kCount == 1) {
      const Number total = cells[0].total(of_squares);
      if (!total.tame()) bounds[0] = cells[0].Untamed(total, spread);
    }
  }

  __device__ __forceinline__ bool ordinary() const { return total(kSquares).tame(); }
  __device__ __forceinline__ Number total(bool of_squares) const {
    return of_squares ? sums[kSquares ? 1 : 0] : sums[0];
  }

  // Floats and their squares cannot overflow a double, so a sum of them is tame unless a member is
  // not finite. With doubles, only a NaN among the members settles the result.
  __device__ __forceinline__ Interval Untamed(Number total, bool spread) const {
    if constexpr (kDoubles) {
      return this->has_nan != 0 ? Interval{NAN, NAN} : Interval::Unknown();
    } else {
      return spread ? Interval{NAN, NAN} : Interval{total.special(), total.special()};
    }
  }

  Number sums[kSquares ? 2 : 1];
};

// The sum of integers of one byte.
struct ByteSum {
  __device__ __forceinline__ static ByteSum Start(const CellPass& /*pass*/, uint32_t /*index*/) {
    return {};
  }

  __device__ __forceinline__ void Add(float x, uint32_t /*position*/) {
    sum += static_cast<int>(x);
  }
  __device__ __forceinline__ void Merge(ByteSum other) { sum += other.sum; }

  template <class Byte>
  __device__ __forceinline__ void AddFours(const uint32_t (&words)[4]) {
    using Four = std::conditional_t<std::is_signed_v<Byte>, int32_t, uint32_t>;
    Four total = 0;
#pragma unroll
    for (const uint32_t four : words)
      total = __dp4a(static_cast<Four>(four), Four{0x01010101}, total);
    sum += total;
  }

  __device__ __forceinline__ static void Write(const ByteSum (&cells)[1], ResultWriter<1>& out) {
    using Floats = Sums<float, PreciseInterval, false>;
    out.ForEachOp([&](Op op) {
      if (op == Op::kCount || (op == Op::kSum && !out.options().as_float)) {
        return out.Words(
            [&](int) { return op == Op::kCount ? int64_t{out.members()} : cells[0].sum; });
      }
      Floats exact[1];
      exact[0].sums[0].high = static_cast<double>(cells[0].sum);
      Interval bounds[1];
      Floats::Bound(op, exact, out, bounds);
      out.Floats(bounds);
    });
  }

  int64_t sum = 0;
};

// The terms of logsumexp, and the number of members that equal the greatest.
struct Exponentials {
  __device__ __forceinline__ static Exponentials Start(const CellPass& pass, uint32_t index) {
    return {.peak = pass.peaks[index]};
  }

  __device__ __forceinline__ void Add(double x, uint32_t /*position*/) {
    sum.Add(core::TermAt(x - peak));
    peaks += x - peak == 0 ? 1 : 0;
  }

  __device__ __forceinline__ void Merge(const Exponentials& other) {
    sum.Merge(other.sum);
    peaks += other.peaks;
  }

  __device__ __forceinline__ static void Write(const Exponentials (&cells)[1],
                                               ResultWriter<1>& out) {
    out.ForEachOp([&](Op op) {
      if (op == Op::kCount) return out.Words([&](int) { return cells[0].peaks; });
      const Interval bounds[] = {cells[0].sum.Bounds(true)};
      out.Floats(bounds);
    });
  }

  PreciseInterval sum;
  double peak = 0;
  uint32_t peaks = 0;
};

// The least and the greatest member. The GPU's min and max pass over NaN, and order -0.0 below
// +0.0.
template <class Float>
struct Extremes {
  __device__ __forceinline__ static Extremes Start(const CellPass& /*pass*/, uint32_t /*index*/) {
    return {};
  }

  __device__ __forceinline__ void Add(Float x, uint32_t /*position*/) {
    Merge({x, x, isnan(x) ? 1U : 0U});
  }

  __device__ __forceinline__ void Merge(Extremes other) {
    least = fmin(least, other.least);
    greatest = fmax(greatest, other.greatest);
    has_nan |= other.has_nan;
  }

  template <int kCount>
  __device__ __forceinline__ static void Write(const Extremes (&cells)[kCount],
                                               ResultWriter<kCount>& out) {
    out.ForEachOp([&](Op op) {
      if (op == Op::kCount) return out.Words([&](int) { return out.members(); });
      const bool empty = out.members() == 0;
      if (empty && op != Op::kAbsmax) out.SetNull();
      Interval bounds[kCount];
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const Extremes& cell = cells[i];
        Float x = op == Op::kMin ? cell.least : cell.greatest;
        if (op == Op::kAbsmax) x = empty ? 0 : fmax(fabs(cell.least), fabs(cell.greatest));
        if (cell.has_nan != 0 || (empty && op != Op::kAbsmax)) x = NAN;
        bounds[i] = {x, x};
      }
      out.Floats(bounds);
    });
  }

  Float least = INFINITY;
  Float greatest = -INFINITY;
  uint32_t has_nan = 0;
};

// The first of the least members, or of the greatest. Its key orders as the reducers' keys do.
template <class Float>
struct Position {
  using Key = std::conditional_t<std::is_same_v<Float, float>, uint32_t, uint64_t>;
  static constexpr Key kAll = ~Key{0};
  static constexpr Key kSign = ~(kAll >> 1);

  __device__ __forceinline__ static Position Start(const CellPass& pass, uint32_t /*index*/) {
    return {.flip = pass.least ? ~kSign : kSign};
  }

  __device__ __forceinline__ void Add(Float x, uint32_t at) {
    const auto bits = core::BitCast<Key>(x);
    const Key order = bits ^ (bits >= kSign ? ~kSign : 0) ^ flip;
    Merge({.key = isnan(x) ? kAll : order, .position = at});
  }

  __device__ __forceinline__ void Merge(Position other) {
    const bool wins = other.key > key || (other.key == key && other.position < position);
    key = wins ? other.key : key;
    position = wins ? other.position : position;
  }

  // With no members the key is 0, which is a NaN too.
  __device__ __forceinline__ Float value() const {
    const Key order = key ^ flip;
    return core::BitCast<Float>(order ^ (order >= kSign ? ~kSign : 0));
  }

  template <int kCount>
  __device__ __forceinline__ static void Write(const Position (&cells)[kCount],
                                               ResultWriter<kCount>& out) {
    out.ForEachOp([&](Op op) {
      const bool empty = out.members() == 0;
      if (empty && op != Op::kCount) out.SetNull();
      if (op != Op::kMin && op != Op::kMax) {
        return out.Words([&](int i) -> int64_t {
          return op == Op::kCount ? int64_t{out.members()}
                 : empty          ? -1
                                  : out.first_position() + cells[i].position;
        });
      }
      Interval bounds[kCount];
#pragma unroll
      for (int i = 0; i < kCount; ++i) bounds[i] = {cells[i].value(), cells[i].value()};
      out.Floats(bounds);
    });
  }

  Key key = 0;
  Key flip = 0;
  uint32_t position = UINT32_MAX;
};

struct Nonzeros {
  __device__ __forceinline__ static Nonzeros Start(const CellPass& /*pass*/, uint32_t /*index*/) {
    return {};
  }

  template <class Float>
  __device__ __forceinline__ void Add(Float x, uint32_t /*position*/) {
    count += x != 0 ? 1 : 0;
  }
  __device__ __forceinline__ void Merge(Nonzeros other) { count += other.count; }

  __device__ __forceinline__ static void Write(const Nonzeros (&cells)[1], ResultWriter<1>& out) {
    const uint32_t count = cells[0].count;
    out.ForEachOp([&](Op op) {
      out.Words([&](int) -> uint32_t {
        if (op == Op::kCount) return out.members();
        if (op == Op::kCountNonzero) return count;
        return (op == Op::kAny ? count != 0 : (count == out.members()) == (op == Op::kAll)) ? 1 : 0;
      });
    });
  }

  uint32_t count = 0;
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_CELLS_TALLIES_CUH_
