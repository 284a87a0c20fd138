#include "kernels/core/plan.h"

#include <cstddef>
#include <utility>

#include "absl/strings/str_format.h"
#include "kernels/core/reducers.h"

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
  if (options.ddof < 0) {
    return absl::InvalidArgumentError(
        absl::StrFormat("ddof must not be negative, but it is %d", options.ddof));
  }
  for (const auto& [name, value] : {std::pair{"rtol", options.rtol}, {"atol", options.atol}}) {
    if (!(value >= 0)) {
      return absl::InvalidArgumentError(
          absl::StrFormat("%s must be zero or more, but it is %g", name, value));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Plan> MakePlan(Query query) {
  if (query.ops.empty()) return absl::InvalidArgumentError("the request names no operation");
  if (absl::Status status = CheckOptions(query.options); !status.ok()) return status;

  Layout layout{.a = query.a,
                .b = query.b.value_or(query.a),
                .paired = query.b.has_value(),
                .options = query.options};
  for (const Op op : query.ops) {
    if (Info(op).arrays == 2 && !layout.paired) {
      return absl::InvalidArgumentError(
          absl::StrFormat("%s needs two arrays, but only one was given", Info(op).name.data()));
    }
    layout.reducers = layout.reducers | Info(op).reducers;
  }
  // Integers hold no NaN, so every policy means the same, and this one costs the least.
  if (!IsFloat(layout.a) && !IsFloat(layout.b)) layout.options.nan = NanPolicy::kPropagate;
  if (layout.options.nan == NanPolicy::kError) {
    layout.reducers = layout.reducers | ReducerSet{Reducer::kFirstNan};
  }
  AssignSlots(layout);
  return Plan{std::move(query.ops), layout};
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
