// What the command prints.

#ifndef WARPFOLD_CLIENT_CLI_OUTPUT_H_
#define WARPFOLD_CLIENT_CLI_OUTPUT_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "warpfold/client.h"

namespace warpfold::cli {

// `text` with escapes such as \x1b in place of control characters, of marks that reorder text, and
// of bytes that are not UTF-8. All text from a file or a server passes through it.
std::string Printable(std::string_view text);

// The shortest form that reads back exactly, with a point or an exponent; or NaN, Infinity or
// -Infinity.
std::string FormatFloat(double value);

enum class Style : uint8_t { kTable, kJson };

// Each returns whole lines.
std::string FormatReply(const Reply& reply, Style style);
std::string FormatInfo(const ServerInfo& info, Style style);
std::string FormatHealthy(Style style);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_OUTPUT_H_
