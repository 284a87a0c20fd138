// Reads elements whose type is known only at run time.

#ifndef WARPFOLD_KERNELS_CUDA_READER_CUH_
#define WARPFOLD_KERNELS_CUDA_READER_CUH_

#include <cstddef>
#include <cstdint>

#include "kernels/core/element.h"
#include "kernels/core/reducers.h"
#include "kernels/core/run.h"

namespace warpfold::cuda {

// Fetching is apart from decoding, so that several loads can be in flight at once.
class Reader {
 public:
  __device__ Reader(core::DType dtype, const std::byte* data)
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

 private:
  const std::byte* data_;
  core::DType dtype_;
  int bytes_;
};

// Calls visit(a, b, index) for the indices begin, begin + step, ... below `end` of a run, with the
// elements that reducer R needs.
template <class R, class Visitor>
__device__ __forceinline__ void ForEachPair(const core::Layout& layout, const core::Run& run,
                                            int64_t begin, int64_t end, int64_t step,
                                            Visitor visit) {
  constexpr int kInFlight = 4;
  const bool needs_b = core::NeedsB<R>(layout);
  const Reader a(layout.a, run.a);
  const Reader b(layout.b, run.b);
  for (int64_t index = begin; index < end;) {
    uint64_t a_bits[kInFlight] = {};
    uint64_t b_bits[kInFlight] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (index + i * step >= end) break;
      a_bits[i] = a.Fetch(index + i * step);
      if (needs_b) b_bits[i] = b.Fetch(index + i * step);
    }
    // The body is long, so the loop stays rolled and the registers move up instead.
#pragma unroll 1
    for (int i = 0; i < kInFlight && index < end; ++i, index += step) {
      const core::Value x = a.Decode(a_bits[0]);
      visit(x, needs_b ? b.Decode(b_bits[0]) : x, index);
#pragma unroll
      for (int j = 1; j < kInFlight; ++j) {
        a_bits[j - 1] = a_bits[j];
        b_bits[j - 1] = b_bits[j];
      }
    }
  }
}

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_READER_CUH_
