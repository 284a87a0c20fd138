// The loops in which a lane reads its share of a chunk, several loads at a time.
//
// A reader has ForEach<R>(layout, chunk, stride, visit). It calls visit(a, b, turn) for each turn
// of the stride that the filter keeps, with the elements that reducer R needs.

#ifndef WARPFOLD_KERNELS_CUDA_ACCUMULATORS_READER_CUH_
#define WARPFOLD_KERNELS_CUDA_ACCUMULATORS_READER_CUH_

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/accumulators/register_tile.cuh"
#include "kernels/cuda/accumulators/stride.cuh"
#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/exact/element.h"
#include "kernels/reducers/device_chunk.h"
#include "kernels/reducers/reducers.h"

namespace warpfold::cuda {

// Whether R's result is the number of elements, which need then not be read.
template <class R>
__device__ __forceinline__ bool CountsAll(const core::Layout& layout) {
  return R::kId == core::Reducer::kCount && layout.options.nan != NanPolicy::kSkip &&
         !layout.filter.active;
}

// For any types.
class AnyReader {
 public:
  static constexpr core::ReducerSet kReducers = core::AllReducers::kSet;

  template <class R, class Visitor>
  __device__ __forceinline__ static void ForEach(const core::Layout& layout,
                                                 const core::DeviceChunk& chunk, Stride stride,
                                                 Visitor visit) {
    constexpr int kInFlight = 4;
    const bool needs_b = core::NeedsB<R>(layout);
    const AnyReader a(layout.a, chunk.a);
    const AnyReader b(layout.b, chunk.b);
    const AnyReader filter(layout.filter.dtype, chunk.filter);
    for (int turn = 0; turn < stride.turns;) {
      uint64_t a_bits[kInFlight] = {};
      uint64_t b_bits[kInFlight] = {};
      uint64_t filter_bits[kInFlight] = {};
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (turn + i >= stride.turns) break;
        const int64_t index = stride[turn + i];
        a_bits[i] = a.Fetch(index);
        if (needs_b) b_bits[i] = b.Fetch(index);
        if (layout.filter.active) filter_bits[i] = filter.Fetch(FilterRow(layout, chunk, index));
      }
      // The body is long, so the loop stays rolled and the registers move up instead.
#pragma unroll 1
      for (int i = 0; i < kInFlight && turn < stride.turns; ++i, ++turn) {
        if (!layout.filter.active || filter.Passes(layout.filter, filter_bits[0])) {
          const core::Value x = a.Decode(a_bits[0]);
          visit(x, needs_b ? b.Decode(b_bits[0]) : x, turn);
        }
#pragma unroll
        for (int j = 1; j < kInFlight; ++j) {
          a_bits[j - 1] = a_bits[j];
          b_bits[j - 1] = b_bits[j];
          filter_bits[j - 1] = filter_bits[j];
        }
      }
    }
  }

 private:
  __device__ AnyReader(DType dtype, const std::byte* data)
      : data_(data), dtype_(dtype), bytes_(core::ElementBytes(dtype)) {}

  __device__ __forceinline__ uint64_t Fetch(int64_t index) const {
    if (bytes_ == 4) return core::LoadStored<uint32_t>(data_, index);
    if (bytes_ == 8) return core::LoadStored<uint64_t>(data_, index);
    if (bytes_ == 2) return core::LoadStored<uint16_t>(data_, index);
    return core::LoadStored<uint8_t>(data_, index);
  }

  __device__ __forceinline__ core::Value Decode(uint64_t bits) const {
    return core::VisitElement(dtype_, [bits]<class E>(E) {
      return core::Decode<E>(core::FromLowBits<typename E::Stored>(bits));
    });
  }

  __device__ __forceinline__ bool Passes(const core::Filter& filter, uint64_t bits) const {
    return !filter.bounded && !core::IsFloat(dtype_) ? bits != 0 : filter.Keeps(Decode(bits));
  }

  const std::byte* data_;
  DType dtype_;
  int bytes_;
};

// For types that `Wide` holds. It reads a register tile at a time.
template <class Wide>
class WideningReader {
 public:
  using Float = Wide;
  static constexpr core::ReducerSet kReducers = kWideningReducers;

  template <class R, class Visitor>
  __device__ __forceinline__ static void ForEach(const core::Layout& layout,
                                                 const core::DeviceChunk& chunk, Stride stride,
                                                 Visitor visit) {
    using Real = core::Real<Float>;
    // A sum's body is long, and AddTerms() serves ordinary data.
    constexpr int kUnrolled = R::kKind == core::Kind::kSum ? 1 : kCount<R>;
    for (int turn = 0; stride.turns > 0; turn += kCount<R>, stride.Skip(kCount<R>)) {
      const Pairs<R> pairs = Load<R>(layout, chunk, stride);
      const TurnSet kept = ~pairs.dropped & ((1U << core::Least(stride.turns, kCount<R>)) - 1);
#pragma unroll kUnrolled
      for (int i = 0; i < kCount<R>; ++i) {
        if (Has(kept, i)) visit(Real{pairs.a.x[i]}, Real{pairs.b.x[i]}, turn + i);
      }
    }
  }

  // Adds the terms of a sum to `sink`, finite or not. Zeros stand for elements that take no part.
  template <class R, class Sink>
  __device__ __forceinline__ static void AddTerms(const core::Layout& layout,
                                                  const core::DeviceChunk& chunk, Stride stride,
                                                  Sink& sink) {
    static_assert(R::kIgnoresZero);
    using Real = core::Real<Float, true>;
    for (; stride.turns > 0; stride.Skip(kCount<R>)) {
      Pairs<R> pairs = Load<R>(layout, chunk, stride);
      if (layout.options.nan == NanPolicy::kSkip) {
        pairs.dropped |= pairs.a.Nans() | pairs.b.Nans();
      }
      pairs.a.Zero(pairs.dropped);
      pairs.b.Zero(pairs.dropped);
#pragma unroll
      for (int i = 0; i < kCount<R>; ++i) {
        if (i == kCount<R> / 2 && stride.turns <= i) break;
        const Real a{pairs.a.x[i]};
        const Real b{pairs.b.x[i]};
        R::Term::AddTo(R::X(a, b), R::Y(a, b), sink);
      }
    }
  }

 private:
  // 64 bytes a lane keep the memory busy.
  template <class R>
  static constexpr int kCount = 64 / sizeof(Float) / (R::kReads == core::Reads::kA ? 1 : 2);

  template <class R>
  struct Pairs {
    RegisterTile<Float, kCount<R>> a;
    RegisterTile<Float, kCount<R>> b;
    TurnSet dropped;
  };

  // If R reads only a, then b is a, and the NaNs that it must skip in the real b count as dropped.
  template <class R>
  __device__ __forceinline__ static Pairs<R> Load(const core::Layout& layout,
                                                  const core::DeviceChunk& chunk, Stride stride) {
    using Some = RegisterTile<Float, kCount<R>>;
    // Eight neighbouring lanes tend to share their sectors, so they split the next register tile's
    // turns.
#pragma unroll
    for (int turn = kCount<R>; turn < 2 * kCount<R>; turn += 8) {
      const int mine = turn + LaneId() % core::Least(kCount<R>, 8);
      if (mine < stride.turns && stride.order == nullptr)
        Prefetch(layout.a, chunk.a, stride.first + mine * stride.step);
    }
    TurnSet dropped = Dropped<kCount<R>>(layout, chunk, stride);
    if constexpr (R::kReads == core::Reads::kA) {
      if (R::kId != core::Reducer::kNans && core::NeedsB<R>(layout)) {
        dropped |= Some::Load(layout.b, chunk.b, stride).Nans();
      }
      const Some a = Some::Load(layout.a, chunk.a, stride);
      return {a, a, dropped};
    } else {
      const Some a = Some::Load(layout.a, chunk.a, stride);
      return {a, layout.paired ? Some::Load(layout.b, chunk.b, stride) : a, dropped};
    }
  }
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_ACCUMULATORS_READER_CUH_
