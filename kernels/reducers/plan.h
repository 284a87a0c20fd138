// A checked request, and the layout of the state that serves it.

#ifndef WARPFOLD_KERNELS_REDUCERS_PLAN_H_
#define WARPFOLD_KERNELS_REDUCERS_PLAN_H_

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/reducers/layout.h"
#include "kernels/types/dtypes.h"
#include "kernels/types/options.h"
#include "warpfold/operations.h"

namespace warpfold::core {

// A filter. With no bound it keeps the places where it is non-zero.
struct Where {
  using Bound = std::variant<double, int64_t>;

  DType dtype = DType::kBool;
  int64_t columns = 1;  // How many consecutive elements share one of its values.
  std::optional<Bound> min;
  std::optional<Bound> max;
};

// Fails with INVALID_ARGUMENT if a bound is NaN.
absl::StatusOr<Filter> MakeFilter(const Where& where);

// The settings of the operations that a state does not serve. Only those in use are checked.
struct OrderOptions {
  std::vector<double> q;
  int64_t k = 0;
  int64_t bins = 10;
  std::optional<Range> range;
};

struct Query {
  std::vector<Op> ops;
  DType a = DType::kF64;
  std::optional<DType> b;
  ReducerOptions options;
  OrderOptions order;
  std::optional<Where> where;

  // These two split a caller's options between the fields above, and join them again.
  void SetOptions(const Options& all);
  Options AllOptions() const;
};

struct Plan {
  std::vector<Op> ops;
  Layout layout;
  OrderOptions order;

  bool Uses(Method method) const;

  // Whether a State gives every result. If not, even a whole array takes a Reduction.
  bool FitsState() const;

  // Whether an operation's results can be had from one pass, and so from partial states.
  bool Merges(Op op) const;

  // The extent of the axis that an operation adds to its result, if it adds one.
  std::optional<int64_t> LastAxis(Op op) const;

  // The same types, options and filter, with other operations that suit them.
  Plan With(std::vector<Op> other_ops) const;
};

// Fails as CheckOperations() and MakeFilter() do.
absl::StatusOr<Plan> MakePlan(Query query);

// The result_dtype, kI64, kU64 or kBool.
DType ResultType(Op op, const Layout& layout);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_REDUCERS_PLAN_H_
