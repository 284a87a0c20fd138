// Turns the labels of a column's rows into keys, numbered in order of first appearance.

#ifndef WARPFOLD_CLIENT_FORMATS_TABLES_KEYS_H_
#define WARPFOLD_CLIENT_FORMATS_TABLES_KEYS_H_

#include <string>

#include "client/formats/reader.h"
#include "client/src/requests/row_range.h"

namespace warpfold::formats {

// `cursor` gives one column, whose rows outside `labelled` get the key 0. If `may_be_numbers`, and
// every label is a number that prints as it is written, the labels are numbers. In text, a word
// for a missing number, such as NA, may be among them. `name` starts the warning, and errors from
// the source.
absl::StatusOr<Keys> MakeKeys(const Cursor& cursor, internal::Interval labelled,
                              bool may_be_numbers, const std::string& name);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_TABLES_KEYS_H_
