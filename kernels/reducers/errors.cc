#include "kernels/reducers/errors.h"

#include "absl/strings/str_format.h"
#include "kernels/reducers/plan.h"

namespace warpfold::core {

absl::Status NanError(int64_t position) {
  return absl::InvalidArgumentError(absl::StrFormat(
      "the input has a NaN at position %d, and the NaN policy is 'error'", position));
}

absl::Status OverflowError(const Layout& layout, const std::string& sum) {
  return absl::OutOfRangeError(
      absl::StrFormat("%s does not fit in %s; ask for it as a float (as_float, --as-float)", sum,
                      std::string(Info(ResultType(Op::kSum, layout)).name)));
}

}  // namespace warpfold::core
