// The faults that data can have, worded once for whole arrays and for groups.

#ifndef WARPFOLD_KERNELS_REDUCERS_ERRORS_H_
#define WARPFOLD_KERNELS_REDUCERS_ERRORS_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "kernels/reducers/layout.h"
#include "kernels/types/invalid.h"

namespace warpfold::core {

absl::Status NanError(int64_t position);

// `sum` says which one, as in "the sum of group 3".
absl::Status OverflowError(const Layout& layout, const std::string& sum);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_REDUCERS_ERRORS_H_
