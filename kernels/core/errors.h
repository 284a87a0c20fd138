// The faults that data can have, worded once for whole arrays and for groups.

#ifndef WARPFOLD_KERNELS_CORE_ERRORS_H_
#define WARPFOLD_KERNELS_CORE_ERRORS_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "kernels/core/grouping.h"
#include "kernels/core/layout.h"

namespace warpfold::core {

template <class... Arguments>
absl::Status Invalid(const absl::FormatSpec<Arguments...>& format, const Arguments&... arguments) {
  return absl::InvalidArgumentError(absl::StrFormat(format, arguments...));
}

absl::Status NanError(int64_t position);

// `key` is as LoadInteger() gives it.
absl::Status KeyError(const ByKeys& by, int64_t position, int64_t key);

// `sum` says which one, as in "the sum of group 3".
absl::Status OverflowError(const Layout& layout, const std::string& sum);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_ERRORS_H_
