// One value of a table, as a condition or a plain result has it.

#ifndef WARPFOLD_SERVER_ENGINE_LITERAL_H_
#define WARPFOLD_SERVER_ENGINE_LITERAL_H_

#include <cstdint>
#include <string>
#include <variant>

namespace warpfold::engine {

// An exact number, such as "19.99".
struct DecimalText {
  std::string digits;
};

// The first is null. A string also stands for a date or a timestamp, in the form of ISO 8601.
using Literal =
    std::variant<std::monostate, bool, int64_t, uint64_t, double, DecimalText, std::string>;

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_LITERAL_H_
