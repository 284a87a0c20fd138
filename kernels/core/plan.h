// A checked request, and the layout of the state that serves it.

#ifndef WARPFOLD_KERNELS_CORE_PLAN_H_
#define WARPFOLD_KERNELS_CORE_PLAN_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/core/dtype.h"
#include "kernels/core/layout.h"
#include "kernels/core/operations.h"

namespace warpfold::core {

struct Query {
  std::vector<Op> ops;
  DType a = DType::kF64;
  std::optional<DType> b;
  Options options;
};

struct Plan {
  std::vector<Op> ops;
  Layout layout;
};

// Fails with INVALID_ARGUMENT if there is no operation, if one lacks its second array, or if an
// option is out of range.
absl::StatusOr<Plan> MakePlan(Query query);

// kF64, kI64, kU64 or kBool.
DType ResultType(Op op, const Layout& layout);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_PLAN_H_
