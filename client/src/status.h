// Shorthand for making and passing on errors.

#ifndef WARPFOLD_CLIENT_SRC_STATUS_H_
#define WARPFOLD_CLIENT_SRC_STATUS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "fmt/core.h"
#include "kernels/types/status_macros.h"  // IWYU pragma: export

namespace warpfold::internal {

// A NOT_FOUND has this payload, which names the server process that gave it.
inline constexpr const char* kInstancePayload = "warpfold/instance";

template <typename... Args>
absl::Status Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return absl::InvalidArgumentError(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_STATUS_H_
