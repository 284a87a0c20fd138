#include "warpfold/request.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "client/src/requests/inputs.h"
#include "client/src/requests/outline.h"
#include "client/src/status.h"
#include "kernels/types/float_mode.h"
#include "kernels/types/options.h"

namespace warpfold {
namespace {

using internal::Invalid;
using internal::IsOpen;
using internal::ShapeOf;

absl::Status ValidatePair(const Input& a, const Input& b) {
  const Shape* left = ShapeOf(a);
  const Shape* right = ShapeOf(b);
  if (left == nullptr || right == nullptr) return absl::OkStatus();
  const int unknown = IsOpen(*left) || IsOpen(*right) ? 1 : 0;
  if (left->size() != right->size() ||
      !std::equal(left->begin() + unknown, left->end(), right->begin() + unknown)) {
    return Invalid("the arrays differ in shape: {} and {}", ToString(*left), ToString(*right));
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
    return input->source() != nullptr && IsOpen(input->source()->shape());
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
    WARPFOLD_TRY(core::CheckOperations(request.ops, request.b.has_value(), request.options));
  }
  if (std::holds_alternative<Partial>(request.output)) {
    WARPFOLD_TRY(core::CheckPartialStates(request.ops, request.options));
  }
  const internal::Inputs inputs = internal::InputsOf(request);
  for (const Input* input : inputs) {
    WARPFOLD_TRY(internal::ValidateInput(*input));
    if (input->source() != nullptr &&
        std::ranges::count(inputs, input->source(), &Input::source) > 1) {
      return Invalid("one Source cannot be both inputs");
    }
  }
  if (request.b) WARPFOLD_TRY(ValidatePair(request.a, *request.b));
  if (request.rows) WARPFOLD_TRY(ValidateRows(*request.rows, request));
  if (request.where) {
    WARPFOLD_TRY(internal::CheckLeadingAxes("filter's", request.where->values, request.a));
  }
  WARPFOLD_TRY(internal::ValidateGrouping(request));
  return ValidateOutput(request);
}

}  // namespace warpfold
