// Tables that stay on a server, and queries on them. docs/tables.md has the rules. Rows travel as
// the bytes of an Arrow IPC stream, so this library needs no Arrow of its own.

#ifndef WARPFOLD_CLIENT_INCLUDE_WARPFOLD_TABLE_H_
#define WARPFOLD_CLIENT_INCLUDE_WARPFOLD_TABLE_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "warpfold/operations.h"
#include "warpfold/resident.h"
#include "warpfold/result.h"

namespace warpfold {

struct PutTableOptions {
  // Adds the rows to the table of that name, or makes one if there is none.
  bool append = false;
  // Appends with the same id add their rows once. If it is empty, each call draws its own, which
  // makes its retries safe.
  std::string append_id = {};
  // Counts from the end of the call. With zero, an append leaves the table's as it was.
  TimeToLive ttl{};
};

// A Parquet file under one of the server's data roots, which the server reads itself.
struct ServerParquet {
  std::string path;
};

// An exact number in digits, such as "19.99".
struct ExactDecimal {
  std::string digits;

  bool operator==(const ExactDecimal&) const = default;
};

// The first is null. A string also stands for a date or a timestamp, in the form of ISO 8601.
// Compared with a column that holds no strings, it is read as that column's type.
using TableValue =
    std::variant<std::monostate, bool, int64_t, uint64_t, double, ExactDecimal, std::string>;

struct TableQuery {
  // The numbers are those of the wire API.
  enum class Is : uint8_t {
    kEqual = 1,
    kNotEqual,
    kLess,
    kLessEqual,
    kGreater,
    kGreaterEqual,
    kIn,  // These two take any number of values.
    kNotIn,
    kNull,  // These two take none.
    kNotNull,
  };

  struct Condition {
    std::string column;
    Is comparison = Is::kEqual;
    std::vector<TableValue> values = {};
  };

  struct Aggregate {
    Op op = Op::kCount;
    // As many as the operation has arrays. A count of none counts rows.
    std::vector<std::string> columns = {};
    Options options = {};
    // Of the result's column. If empty, it is like "sum(qty)".
    std::string name = {};
  };

  std::vector<Aggregate> aggregates = {};
  std::vector<std::string> by = {};
  // A row takes part if all of them hold.
  std::vector<Condition> where = {};
  // Asks for QueryReply::arrow in place of its columns. That is far faster for many groups.
  bool arrow = false;
};

// The columns of `by` and then the aggregates, in ascending order of the keys, with nulls last.
struct QueryReply {
  struct Column {
    std::string name;
    // One for each row. Where each row has a list, as for topk, the lists lie end to end.
    std::vector<TableValue> values;
  };

  std::vector<Column> columns;
  std::string arrow;  // An Arrow IPC stream.
  Execution execution;
};

}  // namespace warpfold

#endif  // WARPFOLD_CLIENT_INCLUDE_WARPFOLD_TABLE_H_
