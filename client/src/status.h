// Shorthand for making and passing on errors.

#ifndef WARPFOLD_CLIENT_SRC_STATUS_H_
#define WARPFOLD_CLIENT_SRC_STATUS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "fmt/core.h"

// Returns the error of an absl::Status, if it has one.
#define WARPFOLD_TRY(expression) \
  if (absl::Status tried = (expression); !tried.ok()) return tried

// Returns the error of an absl::StatusOr, or else moves its value to `target`, which may be a
// declaration.
#define WARPFOLD_TRY_ASSIGN(target, expression) \
  WARPFOLD_TRY_ASSIGN_VIA(WARPFOLD_TRY_JOIN(tried_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WARPFOLD_TRY_ASSIGN_VIA(name, target, expression) \
  auto name = (expression);                               \
  if (!name.ok()) return name.status();                   \
  target = *std::move(name)
// NOLINTEND(bugprone-macro-parentheses)
#define WARPFOLD_TRY_JOIN(a, b) WARPFOLD_TRY_PASTE(a, b)
#define WARPFOLD_TRY_PASTE(a, b) a##b

namespace warpfold::internal {

// A NOT_FOUND has this payload, which names the server process that gave it.
inline constexpr const char* kInstancePayload = "warpfold/instance";

template <typename... Args>
absl::Status Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return absl::InvalidArgumentError(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_STATUS_H_
