// Facts about a request's inputs, whatever their kind.

#ifndef WARPFOLD_CLIENT_SRC_INPUTS_H_
#define WARPFOLD_CLIENT_SRC_INPUTS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <variant>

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

// Each is null if the request has another grouping.
inline const Input* KeysOf(const Request& request) {
  const auto* by = std::get_if<ByKeys>(&request.grouping);
  return by != nullptr ? &by->keys : nullptr;
}
inline const Input* OffsetsOf(const Request& request) {
  const auto* by = std::get_if<ByOffsets>(&request.grouping);
  return by != nullptr ? &by->offsets : nullptr;
}

// The most inputs of one request.
inline constexpr size_t kMaxInputs = 3;
using Inputs = absl::InlinedVector<const Input*, kMaxInputs>;

// `a`, then `b` if there is one.
inline Inputs ArraysOf(const Request& request) {
  if (request.b) return {&request.a, &*request.b};
  return {&request.a};
}

// The arrays, then the keys or the offsets if there are any.
inline Inputs InputsOf(const Request& request) {
  Inputs inputs = ArraysOf(request);
  for (const Input* input : {KeysOf(request), OffsetsOf(request)}) {
    if (input != nullptr) inputs.push_back(input);
  }
  return inputs;
}

inline bool HasSource(const Request& request) {
  return std::ranges::any_of(InputsOf(request), &Input::source);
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

// `wanted` bytes from `offset` on, or fewer at the end.
inline std::span<const std::byte> PieceOf(const ArrayView& view, size_t offset, size_t wanted) {
  const std::span<const std::byte> rest = view.bytes().subspan(offset);
  return rest.first(std::min(wanted, rest.size()));
}

// Fills `buffer` from a Source that has given `offset` bytes so far. Returns how many it read:
// fewer only at the end. Fails if the Source does, or if its length turns out not to suit its
// shape.
absl::StatusOr<size_t> FillFrom(const Input& input, size_t offset, std::span<std::byte> buffer);

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_INPUTS_H_
