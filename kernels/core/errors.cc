#include "kernels/core/errors.h"

#include "absl/strings/str_format.h"
#include "kernels/core/plan.h"

namespace warpfold::core {

absl::Status NanError(int64_t position) {
  return absl::InvalidArgumentError(absl::StrFormat(
      "the input has a NaN at position %d, and the NaN policy is 'error'", position));
}

absl::Status KeyError(const ByKeys& by, int64_t position, int64_t key) {
  return absl::InvalidArgumentError(absl::StrFormat(
      "the key at position %d is %s, which is outside [0, %d)", position,
      IsUnsigned(by.dtype) ? std::to_string(static_cast<uint64_t>(key)) : std::to_string(key),
      by.groups));
}

absl::Status OverflowError(const Layout& layout, const std::string& sum) {
  return absl::OutOfRangeError(
      absl::StrFormat("%s does not fit in %s; ask for it as a float (as_float, --as-float)", sum,
                      std::string(Info(ResultType(Op::kSum, layout)).name)));
}

}  // namespace warpfold::core
