// Saves a table, whole or not at all, in the format that its extension names.

#ifndef WARPFOLD_CLIENT_FORMATS_TABLES_TABLE_WRITER_H_
#define WARPFOLD_CLIENT_FORMATS_TABLES_TABLE_WRITER_H_

#include <cstddef>
#include <functional>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "client/formats/cell.h"

namespace warpfold::formats {

struct ArrowCells;

// Whether it ends in .parquet, .arrow or .feather; or in .csv or .tsv, with or without one of .gz,
// .zst, .bz2 and .lz4 after that.
bool IsTablePath(const std::string& path);

// It asks for each cell twice. In text, a missing value is an empty cell, a bool is 0 or 1, and
// floats read back exactly in their own type. Parquet and Arrow keep that type, but hold bf16 as
// f32. In text, a string stays text: an apostrophe goes before one that a spreadsheet would take
// for a formula, and control characters become escapes.
absl::Status WriteTable(const std::string& path, std::span<const std::string> header, size_t rows,
                        const std::function<Cell(size_t row, size_t column)>& cell);

// The same, but Parquet and Arrow keep every type, lists too.
absl::Status WriteTable(const std::string& path, const ArrowCells& cells);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_TABLES_TABLE_WRITER_H_
