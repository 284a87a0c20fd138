// One value of a table.

#ifndef WARPFOLD_CLIENT_FORMATS_CELL_H_
#define WARPFOLD_CLIENT_FORMATS_CELL_H_

#include <cstdint>
#include <string>
#include <variant>

#include "warpfold/types.h"

namespace warpfold::formats {

// A value of f32, bf16 or f16.
struct NarrowFloat {
  float value;
  DType dtype;

  bool operator==(const NarrowFloat&) const = default;
};

// std::monostate is a missing value. A string is UTF-8, and may hold control characters.
using Cell =
    std::variant<std::monostate, double, int64_t, uint64_t, bool, std::string, NarrowFloat>;

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_CELL_H_
