// A checked request, and the layout of the state that serves it.

#ifndef WARPFOLD_KERNELS_CORE_PLAN_H_
#define WARPFOLD_KERNELS_CORE_PLAN_H_

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/core/dtype.h"
#include "kernels/core/layout.h"
#include "kernels/core/operations.h"

namespace warpfold::core {

// A filter. With no bound it keeps the places where it is non-zero.
struct Where {
  using Bound = std::variant<double, int64_t>;

  DType dtype = DType::kBool;
  int64_t columns = 1;  // How many consecutive elements share one of its values.
  std::optional<Bound> min;
  std::optional<Bound> max;
};

// A histogram's first and last edge.
struct Range {
  double low = 0;
  double high = 0;

  bool operator==(const Range&) const = default;
};

// The settings of the operations that a state does not serve. Only those in use are checked.
struct OrderOptions {
  // Saved states are checked against these, so they must never be lowered.
  static constexpr int64_t kMaxQuantiles = 1 << 16;
  static constexpr int64_t kMaxBins = 1 << 20;

  std::vector<double> q;
  int64_t k = 0;
  int64_t bins = 10;
  std::optional<Range> range;
};

struct Query {
  std::vector<Op> ops;
  DType a = DType::kF64;
  std::optional<DType> b;
  Options options;
  OrderOptions order;
  std::optional<Where> where;
};

struct Plan {
  std::vector<Op> ops;
  Layout layout;
  OrderOptions order;

  bool Uses(Method method) const;

  // Whether a State gives every result. If not, even a whole array takes a GroupedReduction.
  bool FitsState() const;

  // Whether an operation's results can be had from one pass, and so from partial states.
  bool Merges(Op op) const;

  // The extent of the axis that an operation adds to its result, if it adds one.
  std::optional<int64_t> LastAxis(Op op) const;

  // The same types, options and filter, with other operations that suit them.
  Plan With(std::vector<Op> other_ops) const;
};

// Fails with INVALID_ARGUMENT if there is no operation, if one lacks its second array, or if an
// option is missing or out of range.
absl::StatusOr<Plan> MakePlan(Query query);

// kF64, kI64, kU64 or kBool.
DType ResultType(Op op, const Layout& layout);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_PLAN_H_
