// Facts about a request's inputs, whatever their kind.

#ifndef WARPFOLD_CLIENT_SRC_INPUTS_H_
#define WARPFOLD_CLIENT_SRC_INPUTS_H_

#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "warpfold/request.h"

namespace warpfold::internal {

inline DType TypeOf(const Input& input) {
  return input.view() != nullptr ? input.view()->dtype() : input.source()->dtype();
}

inline const Shape& ShapeOf(const Input& input) {
  return input.view() != nullptr ? input.view()->shape() : input.source()->shape();
}

inline bool HasUnknownLength(const Input& input) {
  const Shape& shape = ShapeOf(input);
  return input.source() != nullptr && !shape.empty() && shape[0] == kUnknownLength;
}

// `a`, then `b` if there is one.
inline absl::InlinedVector<const Input*, 2> InputsOf(const Request& request) {
  if (request.b) return {&request.a, &*request.b};
  return {&request.a};
}

inline bool HasSource(const Request& request) {
  return request.a.source() != nullptr || (request.b && request.b->source() != nullptr);
}

// The size of the inputs' data together, if it is known.
inline std::optional<int64_t> DataBytes(const Request& request) {
  int64_t total = 0;
  for (const Input* input : InputsOf(request)) {
    const absl::StatusOr<int64_t> bytes = ByteSize(TypeOf(*input), ShapeOf(*input));
    if (!bytes.ok() || __builtin_add_overflow(total, *bytes, &total)) return std::nullopt;
  }
  return total;
}

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_INPUTS_H_
