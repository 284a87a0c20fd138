// The public library behind a C interface, so that harness/tensors can time it in turn with PyTorch
// on the same tensors. A function that can fail returns the reason, or null.

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "warpfold/compute.h"

namespace warpfold::bench {

// harness/tensors/library.py has the same fields.
struct TensorRequest {
  const char* op;
  const char* dtype;
  const void* values;
  int64_t rank;
  const int64_t* shape;
  const int64_t* strides;
  int64_t axis_count;  // With no axes and no keys, the whole array is reduced.
  const int64_t* axes;
  const int64_t* keys;  // One for each row, or null.
  int64_t groups;
  int64_t k;
  int64_t cuda;
};

struct TensorPlan {
  compute::Plan plan;
  Op op;
  std::vector<compute::Input> inputs;
};

namespace {

const char* Reason(const absl::Status& status) {
  static std::string reason;
  if (status.ok()) return nullptr;
  reason = status.ToString();
  return reason.c_str();
}

// As in PyTorch, float results have the input's type, and a variance divides by n - 1.
compute::Request ToRequest(const TensorRequest& given, Op op, DType dtype) {
  compute::Request request{
      .ops = {op},
      .operands = {{.role = compute::Role::kA,
                    .data = {given.values, dtype},
                    .shape = Shape(given.shape, given.shape + given.rank),
                    .strides = std::vector<int64_t>(given.strides, given.strides + given.rank)}},
      .options = {.ddof = op == Op::kVar ? 1 : 0, .k = given.k, .result_dtype = dtype},
      .device = given.cuda != 0 ? compute::Device::Cuda() : compute::Device::Cpu(1)};
  if (given.axis_count > 0) request.axes.emplace(given.axes, given.axes + given.axis_count);
  if (given.keys != nullptr) {
    request.operands.push_back(
        {.role = compute::Role::kKeys, .data = given.keys, .shape = {given.shape[0]}});
    request.groups = given.groups;
  }
  return request;
}

}  // namespace

extern "C" {

const char* MakePlan(const TensorRequest* given, TensorPlan** made, size_t* result_bytes,
                     size_t* scratch_bytes) {
  const absl::StatusOr<Op> op = ParseOp(given->op);
  if (!op.ok()) return Reason(op.status());
  const absl::StatusOr<DType> dtype = ParseDType(given->dtype);
  if (!dtype.ok()) return Reason(dtype.status());
  const compute::Request request = ToRequest(*given, *op, *dtype);
  absl::StatusOr<compute::Plan> plan = compute::Plan::Make(request);
  if (!plan.ok()) return Reason(plan.status());

  *result_bytes = plan->result_count(*op) * SizeOf(plan->result_dtype(*op));
  *scratch_bytes = plan->scratch_bytes();
  *made = new TensorPlan{.plan = *std::move(plan), .op = *op};
  for (const compute::Operand& operand : request.operands) (*made)->inputs.push_back(operand.data);
  return nullptr;
}

// Queues the work on the legacy default stream, which is PyTorch's too.
const char* RunPlan(const TensorPlan* made, void* results, void* scratch, size_t scratch_bytes,
                    Fault* fault) {
  return Reason(
      made->plan.Run(made->inputs, {{results, made->plan.result_dtype(made->op)}},
                     {.scratch = scratch, .scratch_bytes = scratch_bytes, .fault = fault}));
}

// The fault is in the host's memory.
const char* ExplainFault(const TensorPlan* made, const Fault* fault) {
  return Reason(made->plan.Explain(*fault));
}

void FreePlan(const TensorPlan* made) { delete made; }

}  // extern "C"

}  // namespace warpfold::bench
