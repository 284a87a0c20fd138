// What a grouping asks of a request, and what it makes of the results.

#ifndef WARPFOLD_CLIENT_SRC_GROUPING_H_
#define WARPFOLD_CLIENT_SRC_GROUPING_H_

#include <cstdint>
#include <functional>
#include <optional>

#include "absl/status/statusor.h"
#include "warpfold/request.h"

namespace warpfold::internal {

// Whether the grouping suits the inputs, each of which is valid in itself. It reads no data.
absl::Status ValidateGrouping(const Request& request);

// The elements that share one key, in a valid request that has keys.
int64_t ElementsPerKey(const Request& request);

// The keys that ResultShape reads to find the number of groups, or null if it reads none.
const Input* KeysToScan(const Request& request);

// The shape of each result of a valid request. The first extent is kUnknownLength if it depends on
// an input whose length is unknown. An error from `interruption` ends a scan of the keys.
absl::StatusOr<Shape> ResultShape(const Request& request,
                                  const std::function<absl::Status()>& interruption);

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_GROUPING_H_
