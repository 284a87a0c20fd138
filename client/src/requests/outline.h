// What is known of a request's results before it is sent.

#ifndef WARPFOLD_CLIENT_SRC_GROUPING_H_
#define WARPFOLD_CLIENT_SRC_GROUPING_H_

#include <cstdint>
#include <functional>
#include <optional>

#include "absl/status/statusor.h"
#include "warpfold/request.h"

namespace warpfold::internal {

struct Outline {
  // The shape of a result that has one value for each group. The first extent may be
  // kUnknownLength. Absent if it depends on a shape that only the server knows.
  std::optional<Shape> shape;
  // With keys, the number of groups, unless the server is to find it.
  std::optional<int64_t> groups;
};

// The keys that MakeOutline reads to find the number of groups, or null if it reads none.
const Input* KeysToScan(const Request& request);

// `request` is valid. An error from `interruption` ends a scan of the keys.
absl::StatusOr<Outline> MakeOutline(const Request& request,
                                    const std::function<absl::Status()>& interruption);

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_GROUPING_H_
