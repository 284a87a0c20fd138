// Facts about a request's inputs, whatever their kind.

#ifndef WARPFOLD_CLIENT_SRC_INPUTS_H_
#define WARPFOLD_CLIENT_SRC_INPUTS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <variant>

#include "absl/container/inlined_vector.h"
#include "kernels/types/shapes.h"
#include "warpfold/request.h"

namespace warpfold::internal {

// Whether its data is on the caller's side, and has to be sent.
inline bool IsLocal(const Input& input) {
  return input.view() != nullptr || input.source() != nullptr;
}

// Of an input that is not resident.
inline DType TypeOf(const Input& input) {
  if (const ArrayView* view = input.view()) return view->dtype();
  return input.source() != nullptr ? input.source()->dtype() : input.file()->dtype;
}

// Null if only the server knows it.
inline const Shape* ShapeOf(const Input& input) {
  if (const ArrayView* view = input.view()) return &view->shape();
  if (const Source* source = input.source()) return &source->shape();
  if (const ServerFile* file = input.file()) return &file->shape;
  const std::optional<Shape>& shape = input.resident()->shape;
  return shape ? &*shape : nullptr;
}

// Each is null if the request has none.
inline const Input* KeysOf(const Request& request) {
  const auto* by = std::get_if<ByKeys>(&request.grouping);
  return by != nullptr ? &by->keys : nullptr;
}
inline const Input* OffsetsOf(const Request& request) {
  const auto* by = std::get_if<ByOffsets>(&request.grouping);
  return by != nullptr ? &by->offsets : nullptr;
}
inline const Input* FilterOf(const Request& request) {
  return request.where ? &request.where->values : nullptr;
}

// The most inputs of one request.
inline constexpr size_t kMaxInputs = 4;
using Inputs = absl::InlinedVector<const Input*, kMaxInputs>;

// The inputs that share leading axes: `a`, then any `b`, keys and filter.
inline Inputs AlignedInputsOf(const Request& request) {
  Inputs inputs = {&request.a};
  if (request.b) inputs.push_back(&*request.b);
  for (const Input* input : {KeysOf(request), FilterOf(request)}) {
    if (input != nullptr) inputs.push_back(input);
  }
  return inputs;
}

// Those, then any offsets.
inline Inputs InputsOf(const Request& request) {
  Inputs inputs = AlignedInputsOf(request);
  if (const Input* offsets = OffsetsOf(request)) inputs.push_back(offsets);
  return inputs;
}

// `input`, which is a part of `request`, as something to change.
inline Input& Within(Request& /*request*/, const Input* input) {
  return *const_cast<Input*>(input);
}

inline bool HasSource(const Request& request) {
  return std::ranges::any_of(InputsOf(request), &Input::source);
}

// Whether the `b` of a valid request is repeated along some axis. Where only the server knows the
// shape of `a`, whether it may be. False if only the server knows that of `b`.
bool MayBroadcast(const Request& request);

// How much has to be sent, if that is known.
std::optional<int64_t> DataBytes(const Input& input);
std::optional<int64_t> DataBytes(const Request& request);

// Each finds the faults that show without a server and without reading any data.
absl::Status ValidateName(std::string_view name);
absl::Status ValidateTimeToLive(TimeToLive ttl);
absl::Status ValidateStore(const Store& store);
absl::Status ValidateInput(std::string_view name, const Input& input);

// Refuses what is not UTF-8, since it would make a whole message unreadable. `what` names it.
absl::Status ValidateText(std::string_view what, std::string_view text);

// `wanted` bytes from `offset` on, or fewer at the end.
inline std::span<const std::byte> PieceOf(const ArrayView& view, size_t offset, size_t wanted) {
  const std::span<const std::byte> rest = view.bytes().subspan(offset);
  return rest.first(std::min(wanted, rest.size()));
}

// Fills `buffer` from a Source that has given `offset` bytes so far. Returns how many it read:
// fewer only at the end. Fails if the Source does, or if its length turns out not to suit its
// shape.
absl::StatusOr<size_t> FillFrom(Source& source, size_t offset, std::span<std::byte> buffer);

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_INPUTS_H_
