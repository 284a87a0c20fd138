#include "client/cli/output/json.h"

#include <cmath>
#include <type_traits>
#include <variant>

#include "absl/strings/str_replace.h"
#include "client/formats/io/printing.h"

namespace warpfold::cli {

Json ToJson(const Cell& value) {
  return std::visit(
      [&]<typename T>(const T& held) -> Json {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return nullptr;
        } else if constexpr (std::is_same_v<T, double>) {
          return std::isfinite(held) ? Json(held) : Json(FormatValue(value));
        } else if constexpr (std::is_same_v<T, NarrowFloat>) {
          return ToJson(formats::ShortestDecimal(held));
        } else {
          return held;
        }
      },
      value);
}

std::string Dump(const Json& json) {
  const auto dump = [&json](bool ascii) {
    // Only an indented dump has a space after each colon.
    return absl::StrReplaceAll(json.dump(0, ' ', ascii, Json::error_handler_t::replace),
                               {{",\n", ", "}, {"\n", ""}});
  };
  const std::string text = dump(false);
  return Printable(text) == text ? text : dump(true);
}

}  // namespace warpfold::cli
