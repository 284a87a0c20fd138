// A run of consecutive elements, as kernels see it.

#ifndef WARPFOLD_KERNELS_CORE_RUN_H_
#define WARPFOLD_KERNELS_CORE_RUN_H_

#include <cstddef>
#include <cstdint>

#include "kernels/core/dtype.h"
#include "kernels/core/element.h"
#include "kernels/core/layout.h"
#include "kernels/core/portable.h"

namespace warpfold::core {

struct Run {
  const std::byte* a = nullptr;
  const std::byte* b = nullptr;  // Only if the layout is paired.
  int64_t count = 0;
  int64_t origin = 0;  // The position of the first element in the whole input.
  // Only if the layout has a filter: its values from the first element's on, and how many elements
  // before the run share that one.
  const std::byte* filter = nullptr;
  int64_t phase = 0;
};

// At most `count` elements of a run, from `start` on.
inline Run Slice(const Layout& layout, Run run, int64_t start, int64_t count) {
  run.a += start * Info(layout.a).bytes;
  if (layout.paired) run.b += start * Info(layout.b).bytes;
  if (const Filter& filter = layout.filter; run.filter != nullptr && filter.active) {
    run.filter += (run.phase + start) / filter.columns * Info(filter.dtype).bytes;
    run.phase = (run.phase + start) % filter.columns;
  }
  run.count = Least(count, run.count - start);
  run.origin += start;
  return run;
}

// Which of the run's filter values an element has.
WARPFOLD_INLINE int64_t FilterRow(const Layout& layout, const Run& run, int64_t index) {
  return layout.filter.columns == 1 ? index : (run.phase + index) / layout.filter.columns;
}

// Whether the filter, if there is one, keeps an element.
WARPFOLD_INLINE bool Kept(const Layout& layout, const Run& run, int64_t index) {
  const Filter& filter = layout.filter;
  return !filter.active ||
         filter.Keeps(Load(filter.dtype, run.filter, FilterRow(layout, run, index)));
}

// With one array, b is a.
struct Pair {
  Value a;
  Value b;
};

WARPFOLD_INLINE Pair LoadPair(const Layout& layout, const Run& run, int64_t index) {
  const Value a = Load(layout.a, run.a, index);
  return {a, layout.paired ? Load(layout.b, run.b, index) : a};
}

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_RUN_H_
