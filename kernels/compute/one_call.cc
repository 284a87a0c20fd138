// The calls that plan and run at once.

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/compute/checked.h"
#include "kernels/types/invalid.h"
#include "kernels/types/status_macros.h"
#include "warpfold/compute.h"

namespace warpfold::compute {

namespace {

absl::Status ReduceToOne(Op op, std::vector<Operand> operands, Output result, Stream stream) {
  if (core::IsKnown(op) && core::Info(op).method == core::Method::kHistogram) {
    return core::Invalid("%s has several results, so it needs a Request", Name(op).data());
  }
  return Reduce({.ops = {op}, .operands = std::move(operands)}, {result}, {stream});
}

}  // namespace

absl::Status Reduce(Request request, absl::Span<const Output> outputs, const Context& context) {
  if (!request.groups && std::ranges::count(request.operands, Role::kKeys, &Operand::role) > 0) {
    return core::Invalid(
        "keys need `groups` here, since the outputs' size must not depend on the data");
  }
  Options& options = request.options;
  for (size_t i = 0; i < std::min(outputs.size(), request.ops.size()); ++i) {
    if (!core::IsFloat(outputs[i].dtype)) continue;
    if (options.result_dtype == DType::kF64) options.result_dtype = outputs[i].dtype;
    options.as_float |= request.ops[i] == Op::kSum;
  }
  const std::vector<Input> inputs = InputsOf(request);
  // The address of an empty array says nothing.
  const auto empty = [](const Operand& operand) {
    return std::ranges::count(operand.shape, 0) > 0;
  };
  if (!request.device && context.stream == nullptr && !outputs.empty() &&
      std::ranges::all_of(request.operands, empty)) {
    request.device = DeviceOf(outputs[0].address);
  }
  WARPFOLD_ASSIGN_OR_RETURN(const Plan plan, Plan::Make(request, context.stream));
  return plan.Run(inputs, outputs, context);
}

absl::Status Reduce(Op op, Input a, int64_t count, Output result, Stream stream) {
  return ReduceToOne(op, {{Role::kA, a, {count}}}, result, stream);
}

absl::Status Reduce(Op op, Input a, Input b, int64_t count, Output result, Stream stream) {
  return ReduceToOne(op, {{Role::kA, a, {count}}, {Role::kB, b, {count}}}, result, stream);
}

}  // namespace warpfold::compute
