#include "warpfold/request.h"

#include <algorithm>
#include <string_view>
#include <variant>

#include "client/src/requests/inputs.h"
#include "client/src/status.h"
#include "kernels/types/float_mode.h"
#include "kernels/types/options.h"
#include "kernels/types/shapes.h"

namespace warpfold {
namespace {

using internal::Invalid;
using internal::ShapeOf;

// As the server's errors have it.
std::string_view NameOf(const Input* input, const Request& request) {
  if (input == &request.a) return "input a";
  if (input == internal::KeysOf(request)) return "input keys";
  if (input == internal::OffsetsOf(request)) return "input offsets";
  return input == internal::FilterOf(request) ? "input where" : "input b";
}

// Checks the inputs against each other and the grouping. What only the server knows, the type and
// perhaps the shape of a resident array, is left to the server.
absl::Status ValidateShapes(const Request& request) {
  const Shape* const a = ShapeOf(request.a);
  const auto known = [a](const Input* input) {
    return a != nullptr && input != nullptr ? ShapeOf(*input) : nullptr;
  };
  if (const Shape* b = known(request.b ? &*request.b : nullptr)) {
    WARPFOLD_RETURN_IF_ERROR(core::CheckBroadcast(*a, *b).status());
  }
  if (const Shape* filter = known(internal::FilterOf(request))) {
    WARPFOLD_RETURN_IF_ERROR(core::CheckLeadingAxes("filter value", *filter, *a));
  }
  if (const Shape* keys = known(internal::KeysOf(request))) {
    WARPFOLD_RETURN_IF_ERROR(core::CheckLeadingAxes("key", *keys, *a));
  }
  if (const Shape* offsets = known(internal::OffsetsOf(request))) {
    return core::CheckOffsetsShape(*offsets, *a);
  }
  const auto* by = std::get_if<ByAxes>(&request.grouping);
  if (by == nullptr || a == nullptr) return absl::OkStatus();
  return core::ReducedAxes(*by, std::ssize(*a)).status();
}

absl::Status ValidateGrouping(const Grouping& grouping) {
  const auto check_integers = [](std::string_view name, const Input& input) {
    if (input.resident() != nullptr) return absl::OkStatus();
    return core::CheckIntegers(name, internal::TypeOf(input));
  };
  if (const auto* by = std::get_if<ByBlock>(&grouping)) return core::CheckBlock(*by);
  if (const auto* by = std::get_if<ByOffsets>(&grouping))
    return check_integers("offsets", by->offsets);
  if (const auto* by = std::get_if<ByKeys>(&grouping)) {
    WARPFOLD_RETURN_IF_ERROR(check_integers("keys", by->keys));
    return core::CheckGroupCount(by->groups.value_or(0));
  }
  return absl::OkStatus();
}

absl::Status ValidateRows(const Rows& rows, const Request& request) {
  const internal::Inputs inputs = internal::AlignedInputsOf(request);
  for (const Input* input : inputs) {
    if (const Shape* shape = ShapeOf(*input); shape != nullptr && shape->empty()) {
      return Invalid(
          "a row range slices axis 0 of the arrays, keys and filter, but one has no axes");
    }
  }
  const auto is_open = [](const Input* input) {
    return input->source() != nullptr && core::IsOpen(input->source()->shape());
  };
  if ((rows.start < 0 || rows.stop.value_or(0) < 0) && std::ranges::any_of(inputs, is_open)) {
    return Invalid("rows cannot count from the end of an input whose length is unknown");
  }
  return absl::OkStatus();
}

absl::Status ValidateOutput(const Request& request) {
  if (const auto* store = std::get_if<Store>(&request.output)) {
    if (store->names.size() != request.ops.size()) {
      return Invalid("storing needs a name for each of the {} operations, but has {}",
                     request.ops.size(), store->names.size());
    }
    return internal::ValidateStore(*store);
  }
  // The largest key of one part need not be that of the whole.
  const auto* by = std::get_if<ByKeys>(&request.grouping);
  if (std::holds_alternative<Partial>(request.output) && by != nullptr && !by->groups) {
    return Invalid("a partial state by keys needs the number of groups");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Validate(const Request& request) {
  {
    const core::StandardFloatMode mode;
    WARPFOLD_RETURN_IF_ERROR(
        core::CheckOperations(request.ops, request.b.has_value(), request.options));
  }
  if (std::holds_alternative<Partial>(request.output)) {
    WARPFOLD_RETURN_IF_ERROR(core::CheckPartialStates(request.ops, request.options));
  }
  const internal::Inputs inputs = internal::InputsOf(request);
  for (const Input* input : inputs) {
    WARPFOLD_RETURN_IF_ERROR(internal::ValidateInput(NameOf(input, request), *input));
    if (input->source() != nullptr &&
        std::ranges::count(inputs, input->source(), &Input::source) > 1) {
      return Invalid("one Source cannot be both inputs");
    }
  }
  if (request.rows) WARPFOLD_RETURN_IF_ERROR(ValidateRows(*request.rows, request));
  WARPFOLD_RETURN_IF_ERROR(ValidateGrouping(request.grouping));
  WARPFOLD_RETURN_IF_ERROR(ValidateShapes(request));
  return ValidateOutput(request);
}

}  // namespace warpfold
