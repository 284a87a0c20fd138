// One version of a table in the device's memory.

#ifndef WARPFOLD_SERVER_ENGINE_STORE_RESIDENT_TABLE_H_
#define WARPFOLD_SERVER_ENGINE_STORE_RESIDENT_TABLE_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "server/engine/store/column_type.h"
#include "server/engine/store/resident_array.h"

namespace warpfold::engine {

class Dictionary;

struct TableColumn : Field {
  // Its allocations may have room beyond its rows, which later versions fill and share.
  std::shared_ptr<ResidentArray> array;
  std::shared_ptr<Dictionary> dictionary;  // For strings.
  // If it is stored as integers that are no indices: the least and the greatest code of its values,
  // as table_maps.h defines codes. They cross if it has none.
  uint64_t low = ~uint64_t{0};
  uint64_t high = 0;
};

// It never changes once it has a name, so a query that holds it sees whole appends or none.
struct ResidentTable {
  int64_t rows = 0;
  std::vector<TableColumn> columns;
  int64_t bytes = 0;  // What the quota counts for it.
  // The ids of the latest appends. All versions share them, under ArrayStore::AppendLock().
  std::shared_ptr<std::deque<std::string>> append_ids = std::make_shared<std::deque<std::string>>();
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_STORE_RESIDENT_TABLE_H_
