// Finds the table in a text file, from its first rows: the separator, the header and the data.

#ifndef WARPFOLD_CLIENT_FORMATS_LAYOUT_H_
#define WARPFOLD_CLIENT_FORMATS_LAYOUT_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/records.h"
#include "client/formats/text.h"

namespace warpfold::formats {

inline constexpr size_t kMaxColumns = 65536;

struct Layout {
  char separator = ',';
  // One for each column; empty if it has none.
  std::vector<std::string> headings;
  // A row needs this many cells. Fewer than the columns if the header ends in separators.
  size_t least_cells = 0;
  // Where the rows start.
  Position body;
  // The file is one line of numbers, which are read as one column.
  bool is_list = false;
};

// Fails where the first rows can be read in two ways.
absl::StatusOr<Layout> FindLayout(Text& text);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_LAYOUT_H_
