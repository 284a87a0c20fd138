// The rows that a server sends as an Arrow IPC stream, as cells.

#ifndef WARPFOLD_CLIENT_FORMATS_TABLES_ARROW_CELLS_H_
#define WARPFOLD_CLIENT_FORMATS_TABLES_ARROW_CELLS_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/cell.h"

namespace arrow {
class Table;
}  // namespace arrow

namespace warpfold::formats {

struct ArrowCells {
  // Decimals, dates and timestamps are strings.
  struct Column {
    std::string name;
    std::optional<size_t> list;  // If set, each row has this many cells.
    bool is_number = false;
    std::function<Cell(size_t index)> cell;
  };

  // Its first columns get `names`.
  static absl::StatusOr<ArrowCells> Read(std::string stream, std::vector<std::string> names = {});

  // With a column NAME[i] for each place in a list.
  std::vector<Column> Flattened() const;

  size_t rows = 0;
  std::vector<Column> columns;
  std::shared_ptr<arrow::Table> table;
};

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_TABLES_ARROW_CELLS_H_
