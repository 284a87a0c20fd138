// What a caller gets back.

#ifndef WARPFOLD_SERVER_ENGINE_REPLY_H_
#define WARPFOLD_SERVER_ENGINE_REPLY_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "kernels/exact/outcome.h"
#include "kernels/types/dtypes.h"
#include "server/engine/literal.h"
#include "warpfold/operations.h"

namespace warpfold::engine {

// The bytes that a result's value takes in a reply, where every float is a double, and in an array.
inline int64_t ReplyWidth(DType dtype) { return dtype == DType::kBool ? 1 : sizeof(uint64_t); }
inline int64_t StoredWidth(DType dtype) { return core::Info(dtype).bytes; }

// Consecutive values of one operation, in C order. A single value needs no allocation.
struct Result {
  Op op;
  DType dtype;
  std::vector<int64_t> shape;  // Of all the operation's values.
  int64_t first = 0;
  absl::InlinedVector<uint64_t, 1> values;  // As core::Result::bits.
  absl::InlinedVector<core::Verdict, 1> verdicts;

  bool HasNull() const {
    return std::ranges::find(verdicts, core::Verdict::kNull) != verdicts.end();
  }
};

// Describes a resident array.
struct ArrayInfo {
  std::string name;
  DType dtype = DType::kF64;
  std::vector<int64_t> shape;
  int64_t bytes = 0;
  int64_t sorted_bytes = 0;
  double ttl_seconds = 0;  // What is left; 0 is no limit.
  int64_t nulls = 0;
};

// Describes a table.
struct TableInfo {
  struct Column {
    std::string name;
    std::string type;
    int64_t nulls = 0;
  };

  std::string name;
  int64_t rows = 0;
  int64_t column_count = 0;
  std::vector<Column> columns;  // A listing has none.
  int64_t bytes = 0;
  double ttl_seconds = 0;  // What is left; 0 is no limit.
};

// Some rows of one column of a query's result.
struct PlainColumn {
  std::string name;
  std::optional<int64_t> list;  // If set, each row is a list of this many values.
  std::vector<Literal> values;
};

// A reply, or one piece of it.
struct Reply {
  std::vector<Result> results;    // In the order of their operations.
  std::string bytes;              // Of a partial state, of an array that is read back, or of Arrow.
  std::vector<ArrayInfo> arrays;  // That were stored, or that is read back.
  std::string valid;              // Of an array that is read back.
  std::vector<TableInfo> tables;
  std::vector<PlainColumn> columns;
  std::vector<absl::StatusOr<Reply>> batch;  // From a BatchJob: one for each request.
  bool last = true;

  bool empty() const {
    return results.empty() && bytes.empty() && arrays.empty() && valid.empty() && tables.empty() &&
           columns.empty();
  }
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_REPLY_H_
