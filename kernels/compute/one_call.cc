// The calls that plan and run at once.

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/compute/checked.h"
#include "kernels/types/status_macros.h"
#include "warpfold/compute.h"

namespace warpfold::compute {

absl::Status Reduce(Request request, absl::Span<const Output> outputs, const Context& context) {
  Options& options = request.options;
  for (size_t i = 0; i < std::min(outputs.size(), request.ops.size()); ++i) {
    if (!core::IsFloat(outputs[i].dtype)) continue;
    if (options.result_dtype == DType::kF64) options.result_dtype = outputs[i].dtype;
    options.as_float |= request.ops[i] == Op::kSum;
  }
  const std::vector<Input> inputs = InputsOf(request);
  // Empty arrays often have no address.
  if (!request.device && !outputs.empty() && std::ranges::none_of(inputs, &Input::address)) {
    request.device = DeviceOf(outputs[0].address);
  }
  WARPFOLD_ASSIGN_OR_RETURN(const Plan plan, Plan::Make(request, context.stream));
  return plan.Run(inputs, outputs, context);
}

absl::Status Reduce(Op op, Input a, int64_t count, Output result, Stream stream) {
  return Reduce({.ops = {op}, .operands = {{Role::kA, a, {count}}}}, {result}, {stream});
}

absl::Status Reduce(Op op, Input a, Input b, int64_t count, Output result, Stream stream) {
  return Reduce({.ops = {op}, .operands = {{Role::kA, a, {count}}, {Role::kB, b, {count}}}},
                {result}, {stream});
}

}  // namespace warpfold::compute
