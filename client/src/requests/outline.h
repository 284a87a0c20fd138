// What a grouping asks of a request, and what it makes of the results.

#ifndef WARPFOLD_CLIENT_SRC_GROUPING_H_
#define WARPFOLD_CLIENT_SRC_GROUPING_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "warpfold/request.h"

namespace warpfold::internal {

// Whether `input` is shaped like the leading axes of `a`, as far as both shapes are known. `whose`
// names it in the error, as in "keys'".
absl::Status CheckLeadingAxes(std::string_view whose, const Input& input, const Input& a);

// Whether the grouping suits the inputs, each of which is valid in itself. It reads no data.
absl::Status ValidateGrouping(const Request& request);

// What is known of a request's results before it is sent.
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

// The shape of the result of `op`, where `groups` is that of an Outline.
Shape ResultShape(Op op, const Options& options, Shape groups);

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_GROUPING_H_
