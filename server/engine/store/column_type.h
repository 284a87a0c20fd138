// What a table's columns may hold.

#ifndef WARPFOLD_SERVER_ENGINE_STORE_COLUMN_TYPE_H_
#define WARPFOLD_SERVER_ENGINE_STORE_COLUMN_TYPE_H_

#include <cstdint>
#include <string>

#include "warpfold/types.h"

namespace warpfold::engine {

inline constexpr int kMaxColumns = 1024;
inline constexpr int kMaxDecimalDigits = 18;

struct ColumnType {
  enum class Kind : uint8_t {
    kNumber,     // Or a boolean.
    kString,     // u32 indices into a dictionary.
    kDate,       // i32 days since 1970.
    kTimestamp,  // i64 units since 1970.
    kDecimal,    // i64 units.
  };

  Kind kind = Kind::kNumber;
  DType dtype = DType::kF64;  // How its values are stored.
  int scale = 0;     // The unit of a decimal is 10^-scale, and so is a timestamp's, in seconds.
  std::string zone;  // A timestamp's, if it has one.

  bool operator==(const ColumnType&) const = default;

  // Such as "f64" or "timestamp[us, UTC]".
  std::string Text() const {
    switch (kind) {
      case Kind::kString:
        return "string";
      case Kind::kDate:
        return "date";
      case Kind::kTimestamp: {
        const std::string unit = scale == 0 ? "s" : scale == 3 ? "ms" : scale == 6 ? "us" : "ns";
        return "timestamp[" + unit + (zone.empty() ? "" : ", " + zone) + "]";
      }
      case Kind::kDecimal:
        return "decimal[" + std::to_string(scale) + "]";
      case Kind::kNumber:
        break;
    }
    return std::string(Name(dtype));
  }
};

struct Field {
  std::string name;
  ColumnType type;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_STORE_COLUMN_TYPE_H_
