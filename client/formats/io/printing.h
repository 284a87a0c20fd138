// Numbers as text, for a terminal or a file.

#ifndef WARPFOLD_CLIENT_FORMATS_IO_PRINTING_H_
#define WARPFOLD_CLIENT_FORMATS_IO_PRINTING_H_

#include <string>

#include "client/formats/cell.h"

namespace warpfold::formats {

// The shortest form that reads back exactly, always with a point or an exponent; or NaN, Infinity
// or -Infinity.
void AppendFloat(std::string& text, double value);

// The shortest decimal that rounds to `number` in its own type. It comes as the nearest double,
// which prints as the same digits.
double ShortestDecimal(NarrowFloat number);

// A string as it is, a bool as 0 or 1, and a missing value as nothing.
void AppendCell(std::string& text, const Cell& cell);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_IO_PRINTING_H_
