// Saves arrays and tables, each whole or not at all, as output_file.h says.

#ifndef WARPFOLD_CLIENT_FORMATS_WRITERS_H_
#define WARPFOLD_CLIENT_FORMATS_WRITERS_H_

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <variant>

#include "absl/status/status.h"
#include "client/formats/cell.h"
#include "warpfold/array.h"

namespace warpfold::formats {

absl::Status WriteNpy(const std::string& path, const ArrayView& array);

struct NpzMember {
  // Without ".npy", and unlike every other member's.
  std::string name;
  // Cells become numbers if all are numbers of one type, and otherwise NumPy strings.
  std::variant<ArrayView, std::span<const Cell>> content;
};

// The members are stored, not deflated, and need no pickle to load.
absl::Status WriteNpz(const std::string& path, std::span<const NpzMember> members);

// Writes a header and `rows` rows, asking for each cell in order. A missing value is an empty cell,
// a bool is 0 or 1, and floats read back exactly. A string stays text: an apostrophe goes before
// one that a spreadsheet would take for a formula, and control characters become escapes.
absl::Status WriteCsv(const std::string& path, std::span<const std::string> header, size_t rows,
                      const std::function<Cell(size_t row, size_t column)>& cell);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_WRITERS_H_
