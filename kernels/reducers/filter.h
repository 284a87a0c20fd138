// A `where` filter, as kernels see it.

#ifndef WARPFOLD_KERNELS_REDUCERS_FILTER_H_
#define WARPFOLD_KERNELS_REDUCERS_FILTER_H_

#include <cmath>
#include <cstdint>

#include "kernels/exact/portable.h"
#include "kernels/exact/value.h"
#include "kernels/types/dtypes.h"

namespace warpfold::core {

struct Filter {
  bool active = false;
  bool bounded = false;
  DType dtype = DType::kBool;
  int64_t columns = 1;  // How many consecutive elements share one of its values.
  Value min = {-double{INFINITY}};
  Value max = {double{INFINITY}};

  WARPFOLD_INLINE bool Keeps(Value value) const {
    return bounded ? min.AtMost(value) && value.AtMost(max) : value.x != 0;
  }
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_REDUCERS_FILTER_H_
