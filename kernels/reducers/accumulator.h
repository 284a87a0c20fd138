// What one thread has gathered for one reducer, an element at a time.

#ifndef WARPFOLD_KERNELS_REDUCERS_ACCUMULATOR_H_
#define WARPFOLD_KERNELS_REDUCERS_ACCUMULATOR_H_

#include <cstdint>

#include "kernels/exact/portable.h"
#include "kernels/reducers/layout.h"
#include "kernels/reducers/reducers.h"

namespace warpfold::core {

struct NoSink {};

// Only the members of R's kind are used, and the compiler drops the others. `Sink` takes the finite
// terms of a sum: it has Add(x) and AddProduct<kScale>(x, y).
template <class R, class Sink = NoSink>
struct Accumulator {
  Sink sink;
  uint32_t specials = 0;
  Word count = 0;
  Extreme extreme = {};

  template <class V>
  WARPFOLD_INLINE void Add(V a, V b, int64_t position, const ReducerOptions& options) {
    if (!TakesPart<R>(a, b, options)) return;
    if constexpr (R::kKind == Kind::kCounter) {
      count += R::Test(a, b, options) ? 1 : 0;
    } else if constexpr (R::kKind == Kind::kExtreme) {
      extreme.Merge(Extreme::At(position, R::Key(a, b)));
    } else {
      R::Add(a, b, sink, specials);
    }
  }
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_REDUCERS_ACCUMULATOR_H_
