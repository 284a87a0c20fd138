// Shorthand for the error of a bad request.

#ifndef WARPFOLD_KERNELS_TYPES_INVALID_H_
#define WARPFOLD_KERNELS_TYPES_INVALID_H_

#include "absl/status/status.h"
#include "absl/strings/str_format.h"

namespace warpfold::core {

template <class... Arguments>
absl::Status Invalid(const absl::FormatSpec<Arguments...>& format, const Arguments&... arguments) {
  return absl::InvalidArgumentError(absl::StrFormat(format, arguments...));
}

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_TYPES_INVALID_H_
