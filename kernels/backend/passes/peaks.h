// Each group's greatest element, which logsumexp measures the others from.

#ifndef WARPFOLD_KERNELS_BACKEND_PASSES_PEAKS_H_
#define WARPFOLD_KERNELS_BACKEND_PASSES_PEAKS_H_

#include <cstddef>
#include <cstdint>

#include "kernels/exact/element.h"
#include "kernels/exact/elementary.h"
#include "kernels/reducers/output.h"

namespace warpfold::core {

struct Peaks {
  // The other elements' terms are scaled by 2^kScale, so that none that matters is subnormal.
  static constexpr int kScale = 200;

  DType dtype = DType::kF64;  // Of the results of `max`.
  Plane plane;

  WARPFOLD_INLINE Value operator[](int64_t group) const { return At(dtype, plane.words(), group); }

  WARPFOLD_NOINLINE static Value At(DType dtype, const uint64_t* values, int64_t group) {
    return Load(dtype, reinterpret_cast<const std::byte*>(values), group);
  }
};

// logsumexp's e^(x - max), for x - max. A peak has none: those are counted instead.
WARPFOLD_INLINE double TermAt(double distance) {
  // Even 2^63 terms beyond this bound come to less than the least double. NaN fails too.
  return distance < 0 && distance > -800 ? ScaledExp(distance, Peaks::kScale) : 0;
}

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_PASSES_PEAKS_H_
