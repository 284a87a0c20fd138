// The loops in which a lane reads its share of a run, several loads at a time.
//
// A reader has ForEach<R>(layout, run, stride, visit). It calls visit(a, b, turn) for each turn of
// the stride that the filter keeps, with the elements that reducer R needs.

#ifndef WARPFOLD_KERNELS_CUDA_READER_CUH_
#define WARPFOLD_KERNELS_CUDA_READER_CUH_

#include <cstddef>
#include <cstdint>

#include "kernels/core/element.h"
#include "kernels/core/reducers.h"
#include "kernels/core/run.h"
#include "kernels/cuda/kernels.h"

namespace warpfold::cuda {

// The indices first, first + step, and so on. With an order, every `lanes`-th of its entries says
// how many steps to take.
struct Stride {
  int64_t first;
  int64_t step;
  int turns;
  const uint32_t* order = nullptr;
  int lanes = 1;

  __device__ __forceinline__ int64_t Ordered(int turn) const {
    return __ldg(order + turn * lanes) * step;
  }
  __device__ __forceinline__ int64_t operator[](int turn) const {
    return first + (order != nullptr ? Ordered(turn) : turn * step);
  }
};

// Whether R's result is the number of elements, which need then not be read.
template <class R>
__device__ __forceinline__ bool CountsAll(const core::Layout& layout) {
  return R::kId == core::Reducer::kCount && layout.options.nan != core::NanPolicy::kSkip &&
         !layout.filter.active;
}

// How many of `count` elements fall to a lane, when a power of two of them take turns.
__device__ __forceinline__ int Turns(int count, int lane, int lanes) {
  return (count - lane + lanes - 1) >> (__ffs(lanes) - 1);
}

// For types that are known only at run time.
class AnyReader {
 public:
  static constexpr core::ReducerSet kReducers = core::AllReducers::kSet;
  static constexpr bool kMayGather = true;

  template <class R, class Visitor>
  __device__ __forceinline__ static void ForEach(const core::Layout& layout, const core::Run& run,
                                                 Stride stride, Visitor visit) {
    constexpr int kInFlight = 4;
    const bool needs_b = core::NeedsB<R>(layout);
    const AnyReader a(layout.a, run.a);
    const AnyReader b(layout.b, run.b);
    const AnyReader filter(layout.filter.dtype, run.filter);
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
        if (layout.filter.active) filter_bits[i] = filter.Fetch(FilterRow(layout, run, index));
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
  __device__ AnyReader(core::DType dtype, const std::byte* data)
      : data_(data), dtype_(dtype), bytes_(core::SizeOf(dtype)) {}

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
  core::DType dtype_;
  int bytes_;
};

// For arrays that both have the type kType, which is f32 or f64, and no filter. The stride has an
// order only under kGathers.
template <core::DType kType, bool kGathers>
struct TypedReader {
  static constexpr core::ReducerSet kReducers = kTypedReducers;
  static constexpr bool kMayGather = kGathers;

  using Float = typename core::Element<kType>::Stored;

  template <class R, class Visitor>
  __device__ __forceinline__ static void ForEach(const core::Layout& layout, const core::Run& run,
                                                 Stride stride, Visitor visit) {
    constexpr bool kReadsB = R::kReads != core::Reads::kA;
    constexpr int kInFlight = kReadsB ? 4 : 8;
    const Float* a = reinterpret_cast<const Float*>(run.a) + stride.first;
    const bool needs_b = core::NeedsB<R>(layout);
    const Float* b = needs_b ? reinterpret_cast<const Float*>(run.b) + stride.first : a;
    // Whether the unrolled loop sees all that matters.
    const bool unrolls = kReadsB || !needs_b;
    for (int turn = 0; turn < stride.turns; turn += kInFlight) {
      const int left = stride.turns - turn;
      const auto at = [&](int i) { return kGathers ? stride.Ordered(turn + i) : i * stride.step; };
      Float xs[kInFlight];
      Float ys[kInFlight];
      Float probe = 0;  // Becomes NaN if an element is not finite.
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        xs[i] = i < left ? __ldg(a + at(i)) : 0;
        ys[i] = kReadsB && i < left ? __ldg(b + at(i)) : xs[i];
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        probe = fma(xs[i], Float{0}, probe);
        if (kReadsB) probe = fma(ys[i], Float{0}, probe);
      }
      if (unrolls && probe == 0) {
        using Real = core::Real<Float, true>;
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          // Zeros add nothing to a sum, so it can take the padding too.
          if (R::kKind == core::Kind::kSum || i < left) visit(Real{xs[i]}, Real{ys[i]}, turn + i);
        }
      } else {
        using Real = core::Real<Float>;
#pragma unroll 1
        for (int i = 0; i < core::Least(left, kInFlight); ++i) {
          visit(Real{__ldg(a + at(i))}, Real{__ldg(b + at(i))}, turn + i);
        }
      }
      if (kGathers) continue;
      a += kInFlight * stride.step;
      b += kInFlight * stride.step;
    }
  }
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_READER_CUH_
