#include "kernels/reducers/plan.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

#include "kernels/exact/element.h"
#include "kernels/reducers/finalize.h"
#include "kernels/reducers/reducers.h"
#include "kernels/types/invalid.h"
#include "kernels/types/status_macros.h"

namespace warpfold::core {
namespace {

Value ToValue(const Where::Bound& bound) {
  if (const auto* whole = std::get_if<int64_t>(&bound)) return Decode<Element<DType::kI64>>(*whole);
  return Decode<Element<DType::kF64>>(std::get<double>(bound));
}

void AssignReducers(Plan& plan) {
  Layout& layout = plan.layout;
  layout.reducers = {};
  for (const Op op : plan.ops) layout.reducers = layout.reducers | ReducersOf(op, layout.options);
  if (layout.options.nan == NanPolicy::kError) {
    layout.reducers = layout.reducers | ReducerSet{Reducer::kFirstNan};
  }
  AssignSlots(layout);
}

}  // namespace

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

void Query::SetOptions(const Options& all) {
  options = {all.nan, all.ddof, all.as_float, all.rtol, all.atol, all.equal_nan, all.result_dtype};
  order = {all.q, all.k, all.bins, all.range};
}

Options Query::AllOptions() const {
  return {options.nan,         options.ddof, options.as_float, options.rtol, options.atol,
          options.equal_nan,   order.q,      order.k,          order.bins,   order.range,
          options.result_dtype};
}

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
  return core::LastAxis(op, std::ssize(order.q), order.k, order.bins);
}

Plan Plan::With(std::vector<Op> other_ops) const {
  Plan plan{std::move(other_ops), layout, order};
  AssignReducers(plan);
  return plan;
}

absl::StatusOr<Plan> MakePlan(Query query) {
  WARPFOLD_RETURN_IF_ERROR(CheckOperations(query.ops, query.b.has_value(), query.AllOptions()));
  Layout layout{.a = query.a,
                .b = query.b.value_or(query.a),
                .paired = query.b.has_value(),
                .options = query.options};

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
  return ResultType(op, layout.a, layout.options.as_float, layout.options.result_dtype);
}

}  // namespace warpfold::core
