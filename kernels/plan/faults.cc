#include "kernels/plan/faults.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "kernels/reducers/errors.h"
#include "kernels/types/status_macros.h"

namespace warpfold::core {

absl::Status KeyError(const ByKeys& by, int64_t position, int64_t key) {
  return absl::InvalidArgumentError(absl::StrFormat(
      "the key at position %d is %s, which is outside [0, %d)", position,
      IsUnsigned(by.dtype) ? std::to_string(static_cast<uint64_t>(key)) : std::to_string(key),
      by.groups));
}

absl::Status Explain(const Fault& fault, const GroupedPlan& plan) {
  if (fault.kind == Fault::Kind::kNone) return absl::OkStatus();
  if (fault.kind == Fault::Kind::kNan) return NanError(fault.position);
  if (fault.kind == Fault::Kind::kKey && plan.keys() != nullptr) {
    return KeyError(*plan.keys(), fault.position, fault.value);
  }
  if (fault.kind == Fault::Kind::kOffset && plan.offsets_on_device()) {
    return Invalid(
        "the offset at position %d is %d, but offsets must lie in [0, %d] and never decrease",
        fault.position, fault.value, plan.shape()[0]);
  }
  if (fault.kind == Fault::Kind::kPart) {
    return Invalid("%d of the parts whose words were added had a fault in their data", fault.value);
  }
  if (fault.kind == Fault::Kind::kOverflow) {
    return OverflowError(
        plan.plan().layout,
        plan.whole() ? "the sum" : absl::StrCat("the sum of group ", fault.position));
  }
  return Invalid("this plan cannot have made the fault; was its memory zeroed before the run?");
}

absl::Status AwaitFaults(Worker& worker, absl::Status status, const Faults* faults,
                         const GroupedPlan& plan, const ReductionOptions& options, bool last) {
  if (!options.waits) return status;
  Faults found;
  if (status.ok() && faults != nullptr) status = worker.Copy(&found, faults, sizeof(Faults));
  WARPFOLD_RETURN_IF_ERROR(worker.Then(status));
  Fault fault = found.First(std::max<int64_t>(plan.columns(), 1));
  if (fault.kind == Fault::Kind::kOverflow && !last) return absl::OkStatus();
  if (fault.kind == Fault::Kind::kNan) fault.position = options.element_in_whole(fault.position);
  if (fault.kind == Fault::Kind::kKey) fault.position = options.key_in_whole(fault.position);
  return Explain(fault, plan);
}

}  // namespace warpfold::core
