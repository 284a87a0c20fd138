// A run of consecutive elements, as kernels see it.

#ifndef WARPFOLD_KERNELS_CORE_RUN_H_
#define WARPFOLD_KERNELS_CORE_RUN_H_

#include <cstddef>
#include <cstdint>

#include "kernels/core/dtype.h"
#include "kernels/core/layout.h"
#include "kernels/core/portable.h"

namespace warpfold::core {

struct Run {
  const std::byte* a = nullptr;
  const std::byte* b = nullptr;  // Only if the layout is paired.
  int64_t count = 0;
  int64_t origin = 0;  // The position of the first element in the whole input.
};

// At most `count` elements of a run, from `start` on.
inline Run Slice(const Layout& layout, const Run& run, int64_t start, int64_t count) {
  return {run.a + start * Info(layout.a).bytes,
          layout.paired ? run.b + start * Info(layout.b).bytes : nullptr,
          Least(count, run.count - start), run.origin + start};
}

// The size of an element, or of a pair of them.
inline int64_t BytesPerItem(const Layout& layout) {
  return Info(layout.a).bytes + (layout.paired ? Info(layout.b).bytes : 0);
}

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_RUN_H_
