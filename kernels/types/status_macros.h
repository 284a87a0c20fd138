// Early returns for absl::Status and absl::StatusOr.

#ifndef WARPFOLD_KERNELS_TYPES_STATUS_MACROS_H_
#define WARPFOLD_KERNELS_TYPES_STATUS_MACROS_H_

#include <utility>

#include "absl/status/status.h"

#define WARPFOLD_RETURN_IF_ERROR(expression)                                   \
  do {                                                                         \
    if (absl::Status failure_ = (expression); !failure_.ok()) return failure_; \
  } while (false)

// WARPFOLD_ASSIGN_OR_RETURN(Type name, expression), or with a variable that exists.
#define WARPFOLD_ASSIGN_OR_RETURN(target, expression) \
  WARPFOLD_ASSIGN_OR_RETURN_AS(WARPFOLD_JOIN(maybe_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarations.
#define WARPFOLD_ASSIGN_OR_RETURN_AS(maybe, target, expression) \
  auto maybe = (expression);                                    \
  if (!maybe.ok()) return maybe.status();                       \
  target = *std::move(maybe)
// NOLINTEND(bugprone-macro-parentheses)

#define WARPFOLD_JOIN(x, y) WARPFOLD_JOIN_TOKENS(x, y)
#define WARPFOLD_JOIN_TOKENS(x, y) x##y

#endif  // WARPFOLD_KERNELS_TYPES_STATUS_MACROS_H_
