// Turns the labels of a column's rows into keys, numbered in order of first appearance.

#ifndef WARPFOLD_CLIENT_FORMATS_TABLES_KEYS_H_
#define WARPFOLD_CLIENT_FORMATS_TABLES_KEYS_H_

#include <string>

#include "client/formats/reader.h"

namespace warpfold::formats {

// `cursor` gives one column. If `may_be_numbers`, and every label is a number that prints as it is
// written, the labels are numbers. `name` starts the warning, and errors from the source.
absl::StatusOr<Keys> MakeKeys(const Cursor& cursor, bool may_be_numbers, const std::string& name);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_TABLES_KEYS_H_
