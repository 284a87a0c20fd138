// Names and numbers as text, for a terminal or a file.

#ifndef WARPFOLD_CLIENT_FORMATS_PRINTING_H_
#define WARPFOLD_CLIENT_FORMATS_PRINTING_H_

#include <string>
#include <string_view>

namespace warpfold::formats {

// `text` with escapes such as \x1b for invalid UTF-8, control characters, and those that reorder.
std::string Printable(std::string_view text);

// The shortest form that reads back exactly, always with a point or an exponent; or NaN, Infinity
// or -Infinity.
void AppendFloat(std::string& text, double value);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_PRINTING_H_
