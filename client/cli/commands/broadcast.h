// How `reduce` lays a second array of fewer axes against the first.

#ifndef WARPFOLD_CLIENT_CLI_COMMANDS_BROADCAST_H_
#define WARPFOLD_CLIENT_CLI_COMMANDS_BROADCAST_H_

#include "absl/status/statusor.h"
#include "warpfold/request.h"

namespace warpfold::cli {

// Gives `b`, which has fewer axes than `a`, leading axes of length 1, as NumPy does. Fails if it
// does not then suit `a`. It also fails if `b` could as well be meant for the first axes of `a`,
// unless `grouping` reduces exactly the last ones.
absl::StatusOr<Shape> AddLeadingAxes(const Shape& a, const Shape& b, const Grouping& grouping);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_COMMANDS_BROADCAST_H_
