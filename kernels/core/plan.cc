#include "kernels/core/plan.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

#include "kernels/core/element.h"
#include "kernels/core/errors.h"
#include "kernels/core/reducers.h"
#include "kernels/core/status_macros.h"

namespace warpfold::core {
namespace {

template <class Table, class Row, class Enum>
constexpr bool InEnumOrder(const Table& table, Enum Row::* id) {
  for (size_t i = 0; i < table.size(); ++i) {
    if (static_cast<size_t>(table[i].*id) != i) return false;
  }
  return true;
}
static_assert(InEnumOrder(kOps, &OpInfo::op) && InEnumOrder(kDTypes, &DTypeInfo::dtype));

absl::Status CheckOptions(const Options& options) {
  if (options.ddof < 0) return Invalid("ddof must not be negative, but it is %d", options.ddof);
  for (const auto& [name, value] : {std::pair{"rtol", options.rtol}, {"atol", options.atol}}) {
    if (!(value >= 0)) return Invalid("%s must be zero or more, but it is %g", name, value);
  }
  return absl::OkStatus();
}

absl::Status CheckQuantiles(const std::vector<double>& all) {
  if (all.empty()) return Invalid("quantile needs at least one q");
  if (std::ssize(all) > OrderOptions::kMaxQuantiles) {
    return Invalid("there are %d values of q; the limit is %d", all.size(),
                   OrderOptions::kMaxQuantiles);
  }
  for (const double q : all) {
    if (!(q >= 0 && q <= 1)) return Invalid("q must be from 0 to 1, but it is %g", q);
  }
  return absl::OkStatus();
}

absl::Status CheckOrder(Op op, const OrderOptions& order) {
  if (op == Op::kQuantile) return CheckQuantiles(order.q);
  if ((op == Op::kTopk || op == Op::kArgtopk) && order.k < 1) {
    return Invalid("%s needs a k of at least 1, but it is %d", Info(op).name.data(), order.k);
  }
  if (Info(op).method != Method::kHistogram) return absl::OkStatus();
  if (order.bins < 1 || order.bins > OrderOptions::kMaxBins) {
    return Invalid("bins must be from 1 to %d, but it is %d", OrderOptions::kMaxBins, order.bins);
  }
  const auto [low, high] = order.range.value_or(Range{0, 1});
  if (std::isfinite(low) && std::isfinite(high) && low < high) return absl::OkStatus();
  return Invalid("a histogram's range must be finite, with low below high, but it is [%g, %g]", low,
                 high);
}

Value ToValue(const Where::Bound& bound) {
  if (const auto* whole = std::get_if<int64_t>(&bound)) return Decode<Element<DType::kI64>>(*whole);
  return Decode<Element<DType::kF64>>(std::get<double>(bound));
}

absl::StatusOr<Filter> MakeFilter(const Where& where) {
  Filter filter{.active = true,
                .bounded = where.min || where.max,
                .dtype = where.dtype,
                .columns = std::max<int64_t>(where.columns, 1)};
  if (where.min) filter.min = ToValue(*where.min);
  if (where.max) filter.max = ToValue(*where.max);
  if (filter.min.IsNan() || filter.max.IsNan()) return Invalid("a filter's bound must not be NaN");
  return filter;
}

void AssignReducers(Plan& plan) {
  Layout& layout = plan.layout;
  layout.reducers = {};
  for (const Op op : plan.ops) layout.reducers = layout.reducers | Info(op).reducers;
  if (layout.options.nan == NanPolicy::kError) {
    layout.reducers = layout.reducers | ReducerSet{Reducer::kFirstNan};
  }
  AssignSlots(layout);
}

}  // namespace

bool Plan::Uses(Method method) const {
  return std::ranges::any_of(ops, [&](Op op) { return Info(op).method == method; });
}

bool Plan::FitsState() const {
  return std::ranges::all_of(ops, [](Op op) { return Info(op).method == Method::kState; });
}

bool Plan::Merges(Op op) const {
  return Info(op).method == Method::kState ||
         (Info(op).method == Method::kHistogram && order.range.has_value());
}

std::optional<int64_t> Plan::LastAxis(Op op) const {
  if (op == Op::kQuantile) return std::ssize(order.q);
  if (op == Op::kHistogram) return order.bins;
  if (op == Op::kHistogramEdges) return order.bins + 1;
  if (op == Op::kTopk || op == Op::kArgtopk) return order.k;
  return std::nullopt;
}

Plan Plan::With(std::vector<Op> other_ops) const {
  Plan plan{std::move(other_ops), layout, order};
  AssignReducers(plan);
  return plan;
}

absl::StatusOr<Plan> MakePlan(Query query) {
  if (query.ops.empty()) return Invalid("the request names no operation");
  WARPFOLD_RETURN_IF_ERROR(CheckOptions(query.options));
  Layout layout{.a = query.a,
                .b = query.b.value_or(query.a),
                .paired = query.b.has_value(),
                .options = query.options};
  for (const Op op : query.ops) {
    if (Info(op).arrays == 2 && !layout.paired) {
      return Invalid("%s needs two arrays, but only one was given", Info(op).name.data());
    }
    WARPFOLD_RETURN_IF_ERROR(CheckOrder(op, query.order));
  }
  if (query.where) {
    WARPFOLD_ASSIGN_OR_RETURN(layout.filter, MakeFilter(*query.where));
  }
  // Integers hold no NaN, so every policy means the same, and this one costs the least.
  if (!IsFloat(layout.a) && !IsFloat(layout.b)) layout.options.nan = NanPolicy::kPropagate;
  Plan plan{std::move(query.ops), layout, std::move(query.order)};
  AssignReducers(plan);
  return plan;
}

DType ResultType(Op op, const Layout& layout) {
  switch (Info(op).yields) {
    case Yields::kFloat:
      return DType::kF64;
    case Yields::kInteger:
      return DType::kI64;
    case Yields::kBool:
      return DType::kBool;
    case Yields::kTotal:
      if (layout.options.as_float) return DType::kF64;
      break;
    case Yields::kElement:
      break;
  }
  if (IsFloat(layout.a)) return DType::kF64;
  return IsUnsigned(layout.a) ? DType::kU64 : DType::kI64;
}

}  // namespace warpfold::core
