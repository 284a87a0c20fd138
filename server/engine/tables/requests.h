// What a caller asks of tables, before any check.

#ifndef WARPFOLD_SERVER_ENGINE_TABLES_REQUESTS_H_
#define WARPFOLD_SERVER_ENGINE_TABLES_REQUESTS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/reducers/plan.h"
#include "server/engine/literal.h"
#include "server/engine/request.h"

namespace warpfold::engine {

struct PutTableRequest {
  std::string name;
  bool append = false;
  std::string append_id;  // May be empty.
  double ttl_seconds = 0;
  std::string parquet_path;  // If empty, the chunks are an Arrow IPC stream.
};

// The numbers are those of the wire API.
enum class Comparison : uint8_t {
  kEqual = 1,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kIn,
  kNotIn,
  kIsNull,
  kIsNotNull,
};

struct Condition {
  std::string column;
  Comparison comparison = Comparison::kEqual;
  std::vector<Literal> values;
};

struct Aggregate {
  Op op = Op::kCount;
  std::vector<std::string> columns;
  core::ReducerOptions options;
  core::OrderOptions order;
  std::string name;  // May be empty.
};

struct QueryRequest {
  std::string table;
  std::vector<Aggregate> aggregates;
  std::vector<std::string> by;
  std::vector<Condition> where;
  bool plain = false;
  RequestLimits limits;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_TABLES_REQUESTS_H_
