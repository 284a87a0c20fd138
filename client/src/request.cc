#include "warpfold/request.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "client/src/float_mode.h"
#include "client/src/grouping.h"
#include "client/src/inputs.h"
#include "client/src/names.h"
#include "client/src/status.h"

namespace warpfold {
namespace {

using internal::Invalid;
using internal::IsOpen;
using internal::ShapeOf;

// When an operation has a partial state.
enum class Merges : uint8_t { kAlways, kWithRange, kNever };

struct OpInfo {
  Op op;
  std::string_view name;
  int arrays;
  Merges merges = Merges::kAlways;
};

constexpr auto kOps = std::to_array<OpInfo>({
    {Op::kCount, "count", 1},
    {Op::kNanCount, "nan_count", 1},
    {Op::kInfCount, "inf_count", 1},
    {Op::kCountNonzero, "count_nonzero", 1},
    {Op::kAny, "any", 1},
    {Op::kAll, "all", 1},
    {Op::kAnyZero, "any_zero", 1},
    {Op::kSum, "sum", 1},
    {Op::kMean, "mean", 1},
    {Op::kVar, "var", 1},
    {Op::kStd, "std", 1},
    {Op::kSumsq, "sumsq", 1},
    {Op::kL1, "l1", 1},
    {Op::kL2, "l2", 1},
    {Op::kAbsmax, "absmax", 1},
    {Op::kMin, "min", 1},
    {Op::kMax, "max", 1},
    {Op::kArgmin, "argmin", 1},
    {Op::kArgmax, "argmax", 1},
    {Op::kProd, "prod", 1},
    {Op::kLogsumexp, "logsumexp", 1, Merges::kNever},
    {Op::kMedian, "median", 1, Merges::kNever},
    {Op::kQuantile, "quantile", 1, Merges::kNever},
    {Op::kHistogram, "histogram", 1, Merges::kWithRange},
    {Op::kHistogramEdges, "histogram_edges", 1, Merges::kWithRange},
    {Op::kHistogramBelow, "histogram_below", 1, Merges::kWithRange},
    {Op::kHistogramAbove, "histogram_above", 1, Merges::kWithRange},
    {Op::kTopk, "topk", 1, Merges::kNever},
    {Op::kArgtopk, "argtopk", 1, Merges::kNever},
    {Op::kDot, "dot", 2},
    {Op::kSse, "sse", 2},
    {Op::kMse, "mse", 2},
    {Op::kRmse, "rmse", 2},
    {Op::kMae, "mae", 2},
    {Op::kMaxAbsDiff, "max_abs_diff", 2},
    {Op::kArgmaxAbsDiff, "argmax_abs_diff", 2},
    {Op::kCosine, "cosine", 2},
    {Op::kCov, "cov", 2},
    {Op::kCorr, "corr", 2},
    {Op::kMismatches, "mismatches", 2},
});

OpInfo Info(Op op) {
  const auto* info = std::ranges::find(kOps, op, &OpInfo::op);
  return info != kOps.end() ? *info : OpInfo{op, "unknown", 0, Merges::kNever};
}

absl::Status ValidatePair(const Input& a, const Input& b) {
  const Shape* left = ShapeOf(a);
  const Shape* right = ShapeOf(b);
  if (left == nullptr || right == nullptr) return absl::OkStatus();
  const int unknown = IsOpen(*left) || IsOpen(*right) ? 1 : 0;
  if (left->size() != right->size() ||
      !std::equal(left->begin() + unknown, left->end(), right->begin() + unknown)) {
    return Invalid("the arrays differ in shape: {} and {}", ToString(*left), ToString(*right));
  }
  return absl::OkStatus();
}

absl::Status ValidateOptions(const Options& options) {
  const internal::StandardFloatMode mode;
  if (options.ddof < 0) return Invalid("ddof must be 0 or more, not {}", options.ddof);
  if (!(options.rtol >= 0)) return Invalid("rtol must be 0 or more, not {}", options.rtol);
  if (!(options.atol >= 0)) return Invalid("atol must be 0 or more, not {}", options.atol);
  for (const double q : options.q) {
    if (!(q >= 0 && q <= 1)) return Invalid("q must be from 0 to 1, not {}", q);
  }
  // The edges are one more.
  if (options.bins < 1 || options.bins == std::numeric_limits<int64_t>::max()) {
    return Invalid("bins must be {}, not {}", options.bins < 1 ? "1 or more" : "fewer",
                   options.bins);
  }
  if (const std::optional<Range>& range = options.range;
      range &&
      !(std::isfinite(range->low) && std::isfinite(range->high) && range->low < range->high)) {
    return Invalid("a range must be finite with low below high, not {} to {}", range->low,
                   range->high);
  }
  return absl::OkStatus();
}

absl::Status ValidateOp(Op op, const Request& request) {
  const OpInfo info = Info(op);
  const Options& options = request.options;
  if (info.arrays == 0) return Invalid("unknown operation {}", static_cast<int>(op));
  if (info.arrays == 2 && !request.b) return Invalid("{} needs two arrays", info.name);
  if (op == Op::kQuantile && options.q.empty()) return Invalid("quantile needs at least one q");
  if ((op == Op::kTopk || op == Op::kArgtopk) && options.k < 1) {
    return Invalid("{} needs a k of 1 or more, not {}", info.name, options.k);
  }
  if (std::holds_alternative<Partial>(request.output) && !HasPartialState(op, options)) {
    return Invalid("{} has no partial state{}", info.name,
                   info.merges == Merges::kWithRange ? " unless its range is given" : "");
  }
  return absl::OkStatus();
}

absl::Status ValidateRows(const Rows& rows, const Request& request) {
  const internal::Inputs inputs = internal::AlignedInputsOf(request);
  for (const Input* input : inputs) {
    if (const Shape* shape = ShapeOf(*input); shape != nullptr && shape->empty()) {
      return Invalid(
          "a row range slices axis 0 of the arrays, keys and filter, but one has no axes");
    }
  }
  const auto is_open = [](const Input* input) {
    return input->source() != nullptr && IsOpen(input->source()->shape());
  };
  if ((rows.start < 0 || rows.stop.value_or(0) < 0) && std::ranges::any_of(inputs, is_open)) {
    return Invalid("rows cannot count from the end of an input whose length is unknown");
  }
  return absl::OkStatus();
}

absl::Status ValidateOutput(const Request& request) {
  if (const auto* store = std::get_if<Store>(&request.output)) {
    if (store->names.size() != request.ops.size()) {
      return Invalid("storing needs a name for each of the {} operations, but has {}",
                     request.ops.size(), store->names.size());
    }
    return internal::ValidateStore(*store);
  }
  // The largest key of one part need not be that of the whole.
  const auto* by = std::get_if<ByKeys>(&request.grouping);
  if (std::holds_alternative<Partial>(request.output) && by != nullptr && !by->groups) {
    return Invalid("a partial state by keys needs the number of groups");
  }
  return absl::OkStatus();
}

}  // namespace

std::span<const Op> AllOps() {
  static constexpr auto kAll = [] {
    std::array<Op, kOps.size()> all{};  // NOLINT(*-invalid-enum-default-initialization)
    std::ranges::transform(kOps, all.begin(), &OpInfo::op);
    return all;
  }();
  return kAll;
}

bool NeedsTwoArrays(Op op) { return Info(op).arrays == 2; }

bool HasPartialState(Op op, const Options& options) {
  const Merges merges = Info(op).merges;
  return merges == Merges::kAlways || (merges == Merges::kWithRange && options.range);
}

std::string_view Name(Op op) { return Info(op).name; }

absl::StatusOr<Op> ParseOp(std::string_view name) {
  std::vector<std::string_view> names;
  for (const OpInfo& info : kOps) {
    if (info.name == name) return info.op;
    names.push_back(info.name);
  }
  return Invalid("unknown operation '{}'; {}", name, internal::SuggestName(name, names));
}

absl::Status Validate(const Request& request) {
  if (request.ops.empty()) return Invalid("the request names no operation");
  for (const Op op : request.ops) WARPFOLD_TRY(ValidateOp(op, request));
  WARPFOLD_TRY(ValidateOptions(request.options));
  const internal::Inputs inputs = internal::InputsOf(request);
  for (const Input* input : inputs) {
    WARPFOLD_TRY(internal::ValidateInput(*input));
    if (input->source() != nullptr &&
        std::ranges::count(inputs, input->source(), &Input::source) > 1) {
      return Invalid("one Source cannot be both inputs");
    }
  }
  if (request.b) WARPFOLD_TRY(ValidatePair(request.a, *request.b));
  if (request.rows) WARPFOLD_TRY(ValidateRows(*request.rows, request));
  if (request.where) {
    WARPFOLD_TRY(internal::CheckLeadingAxes("filter's", request.where->values, request.a));
  }
  WARPFOLD_TRY(internal::ValidateGrouping(request));
  return ValidateOutput(request);
}

}  // namespace warpfold
