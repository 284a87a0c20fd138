#include "server/engine/tables/bound_query.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/str_join.h"
#include "kernels/table/decimals.h"
#include "kernels/types/names.h"
#include "kernels/types/options.h"
#include "server/engine/inputs/files.h"
#include "server/engine/store/array_store.h"

namespace warpfold::engine {
namespace {

using Kind = ColumnType::Kind;
using Step = BoundQuery::Step;

absl::StatusOr<const TableColumn*> Find(const ResidentTable& table, std::string_view name) {
  constexpr size_t kListedNames = 16;
  const auto found = std::ranges::find(table.columns, name, &Field::name);
  if (found != table.columns.end()) return &*found;
  std::vector<std::string_view> names;
  names.reserve(table.columns.size());
  for (const TableColumn& column : table.columns) names.push_back(column.name);
  const std::string typed = Abridge(name);
  return absl::InvalidArgumentError(fmt::format("the table has no column '{}'; {}", typed,
                                                core::SuggestName(typed, names, kListedNames)));
}

std::string NameOf(const Aggregate& aggregate) {
  if (!aggregate.name.empty()) return aggregate.name;
  std::vector<std::string> arguments = aggregate.columns;
  const auto add = [&](auto number) { arguments.push_back(fmt::format("{}", number)); };
  const core::OrderOptions& order = aggregate.order;
  if (aggregate.op == Op::kQuantile) std::ranges::for_each(order.q, add);
  if (aggregate.op == Op::kTopk || aggregate.op == Op::kArgtopk) add(order.k);
  if (core::Info(aggregate.op).method == core::Method::kHistogram) {
    add(order.bins);
    if (order.range) std::ranges::for_each(std::array{order.range->low, order.range->high}, add);
  }
  return fmt::format("{}({})", Name(aggregate.op), absl::StrJoin(arguments, ","));
}

std::optional<int> ScaleOf(const TableColumn* column) {
  if (column == nullptr || column->type.kind != Kind::kDecimal) return std::nullopt;
  return column->type.scale;
}

absl::Status CheckTypes(Op op, const TableColumn* a, const TableColumn* b) {
  for (const TableColumn* const column : {a, b}) {
    if (column == nullptr || column->type.kind == Kind::kNumber || op == Op::kCount) continue;
    const char* advice = "count it, or group by it";
    if (column->type.kind == Kind::kDecimal) {
      if (table::TakesDecimals(op, {ScaleOf(a), ScaleOf(b)})) continue;
      advice = NeedsTwoArrays(op) ? "it takes a decimal only with another of the same scale"
                                  : "cast it to a float first";
    } else if (column->type.kind != Kind::kString) {
      if (op >= Op::kMin && op <= Op::kArgmax) continue;
      advice = "take its count, min or max, or group by it";
    }
    return absl::InvalidArgumentError(fmt::format("{} does not suit column '{}', which is {}; {}",
                                                  Name(op), column->name, column->type.Text(),
                                                  advice));
  }
  return absl::OkStatus();
}

// The aggregate alone.
absl::StatusOr<Step> StepFor(const ResidentTable& table, const Aggregate& aggregate) {
  const core::OpInfo& info = core::Info(aggregate.op);
  const auto given = static_cast<int>(aggregate.columns.size());
  if (given != info.arrays && (given != 0 || info.op != Op::kCount)) {
    return absl::InvalidArgumentError(fmt::format("{} takes {}, but has {}", info.name,
                                                  info.arrays == 1 ? "one column" : "two columns",
                                                  given));
  }
  if (aggregate.options.result_dtype != DType::kF64) {
    return absl::InvalidArgumentError("an aggregate takes no result_dtype");
  }
  Step step{.query = {.ops = {info.op}, .options = aggregate.options, .order = aggregate.order}};
  if (given > 0) {
    WARPFOLD_ASSIGN_OR_RETURN(step.a, Find(table, aggregate.columns[0]));
  }
  if (given > 1) {
    WARPFOLD_ASSIGN_OR_RETURN(step.b, Find(table, aggregate.columns[1]));
  }
  WARPFOLD_RETURN_IF_ERROR(CheckTypes(info.op, step.a, step.b));
  WARPFOLD_RETURN_IF_ERROR(
      core::CheckOperations({&info.op, 1}, given > 1, step.query.AllOptions()));

  const ColumnType input = step.a != nullptr ? step.a->type : ColumnType{};
  const core::OrderOptions& order = aggregate.order;
  HostColumn column{{NameOf(aggregate)}};
  column.type.dtype =
      core::ResultType(info.op, input.dtype, aggregate.options.as_float, DType::kF64);
  column.list = core::LastAxis(info.op, std::ssize(order.q), order.k, order.bins);
  if (info.op == Op::kHistogramEdges) column.list = order.bins + 1;
  if (info.op == Op::kQuantile && order.q.size() == 1) column.list.reset();
  const bool total = info.yields == core::Yields::kTotal && !aggregate.options.as_float;
  if (input.kind != Kind::kNumber && (total || info.yields == core::Yields::kElement)) {
    column.type = input;
    column.wide = total;
  }
  if (column.values_in_row() > core::kMaxBins + 1) {
    return absl::ResourceExhaustedError(
        fmt::format("k is {}; the limit is {}", order.k, core::kMaxBins));
  }
  if (info.op != Op::kQuantile) step.query.order.q.clear();
  step.outputs.push_back({std::move(column), info.op});
  return step;
}

// Whether one reduction serves both.
bool Shares(const Step& step, const Step& other) {
  const auto traits = [](const Step& one) {
    const core::ReducerOptions& options = one.query.options;
    const core::OrderOptions& order = one.query.order;
    return std::tuple(core::Info(one.query.ops[0]).method, options.nan, options.ddof,
                      options.as_float, options.rtol, options.atol, options.equal_nan, order.k,
                      order.bins, order.range);
  };
  if (other.a != nullptr)
    return step.a == other.a && step.b == other.b && traits(step) == traits(other);
  // A count of the rows is that of any columns which leave none out.
  const auto whole = [](const TableColumn* column) {
    return column == nullptr || column->array->nulls() == 0;
  };
  return whole(step.a) && whole(step.b) && step.query.options.nan != NanPolicy::kSkip &&
         core::Info(step.query.ops[0]).method == core::Method::kState;
}

void Join(std::vector<Step>& steps, Step added) {
  const auto step =
      std::ranges::find_if(steps, [&](const Step& one) { return Shares(one, added); });
  if (step == steps.end()) return steps.push_back(std::move(added));
  BoundQuery::Output& output = step->outputs.emplace_back(std::move(added.outputs[0]));
  std::vector<double>& q = step->query.order.q;
  if (output.op == Op::kQuantile) output.first = std::ssize(q);
  q.insert(q.end(), added.query.order.q.begin(), added.query.order.q.end());
  if (std::ranges::count(step->query.ops, output.op) == 0) step->query.ops.push_back(output.op);
}

}  // namespace

absl::StatusOr<BoundQuery> BoundQuery::Bind(const ResidentTable& table,
                                            const QueryRequest& request) {
  if (request.aggregates.empty() && request.by.empty()) {
    return absl::InvalidArgumentError("the query has neither an aggregate nor a key");
  }
  std::set<std::string> names;
  const auto claim = [&](const std::string& name) {
    if (names.insert(name).second) return absl::OkStatus();
    return absl::InvalidArgumentError(
        fmt::format("two columns of the result would have the name '{}'", Abridge(name)));
  };
  BoundQuery bound;
  for (const Condition& condition : request.where) {
    WARPFOLD_ASSIGN_OR_RETURN(const TableColumn* const column, Find(table, condition.column));
    bound.conditions.push_back({column, &condition});
  }
  for (const std::string& name : request.by) {
    WARPFOLD_ASSIGN_OR_RETURN(bound.keys.emplace_back(), Find(table, name));
    WARPFOLD_RETURN_IF_ERROR(claim(name));
  }
  std::vector<Step> row_counts;  // They come last, so that they can join any other.
  for (size_t i = 0; i < request.aggregates.size(); ++i) {
    WARPFOLD_ASSIGN_OR_RETURN(Step step, StepFor(table, request.aggregates[i]));
    step.outputs[0].position = i;
    WARPFOLD_RETURN_IF_ERROR(claim(step.outputs[0].column.name));
    if (step.a == nullptr) {
      row_counts.push_back(std::move(step));
    } else {
      Join(bound.steps, std::move(step));
    }
  }
  for (Step& step : row_counts) Join(bound.steps, std::move(step));
  std::ranges::stable_partition(bound.steps, [](const Step& step) {
    return step.a != nullptr && table::CountsAnyway(step.query, step.a->type.dtype);
  });
  return bound;
}

}  // namespace warpfold::engine
