// Row ranges, and cutting requests whose arrays are in memory.

#ifndef WARPFOLD_CLIENT_SRC_ROWS_H_
#define WARPFOLD_CLIENT_SRC_ROWS_H_

#include <cstdint>
#include <optional>

#include "warpfold/request.h"

namespace warpfold::internal {

// The indices from `start` up to `stop`, which is no less.
struct Interval {
  int64_t size() const { return stop - start; }

  int64_t start;
  int64_t stop;
};

// The rows that a range selects of `length`. If that is kUnknownLength, the range has no negative
// number, and `stop` may lie past the end.
Interval Resolve(const Rows& rows, int64_t length);

// A valid request, on those rows alone and with no row range. Its aligned inputs are views, each
// with an axis. A `b` of one row is kept whole.
Request CutRows(Request request, Interval rows);

// A valid request with its row range applied, so that no more is sent than is needed. Absent if it
// has none, or if the server must apply it.
std::optional<Request> ApplyRows(const Request& request);

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_ROWS_H_
