// Names and numbers as text, for people.

#ifndef WARPFOLD_CLIENT_CLI_TEXT_H_
#define WARPFOLD_CLIENT_CLI_TEXT_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "client/formats/cell.h"
#include "client/formats/io/unicode.h"
#include "warpfold/result.h"

namespace warpfold::cli {

using formats::Cell;
using formats::DisplayWidth;
using formats::NarrowFloat;
// All text from a file or a server passes through it.
using formats::Printable;

Cell CellOf(const Result& result, size_t index = 0);

// A float has the shortest form that reads back exactly in its own type, with a point or an
// exponent; or it is NaN, Infinity or -Infinity. Text is made printable.
std::string FormatValue(const Cell& value);
// The same, but a float has about four digits.
std::string FormatBriefly(const Cell& value);

// "1.5 MiB".
std::string FormatBytes(int64_t bytes);
// "45s", "3m 05s" or "2h 10m".
std::string FormatDuration(double seconds);
// "1,024".
std::string Grouped(int64_t count);
// "1 array" or "1,024 arrays".
std::string Counted(int64_t count, std::string_view noun);

// Names, and values that are already formatted.
using Fields = std::vector<std::pair<std::string, std::string>>;

// A line for each field, with the values one below the other.
std::string ListFields(const Fields& fields);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_TEXT_H_
