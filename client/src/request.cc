#include "warpfold/request.h"

#include <algorithm>
#include <array>

#include "client/src/grouping.h"
#include "client/src/inputs.h"
#include "client/src/names.h"
#include "client/src/status.h"

namespace warpfold {
namespace {

using internal::HasUnknownLength;
using internal::Invalid;
using internal::ShapeOf;

struct OpInfo {
  Op op;
  std::string_view name;
  int arrays;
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
    {Op::kLogsumexp, "logsumexp", 1},
    {Op::kMedian, "median", 1},
    {Op::kQuantile, "quantile", 1},
    {Op::kHistogram, "histogram", 1},
    {Op::kHistogramEdges, "histogram_edges", 1},
    {Op::kHistogramBelow, "histogram_below", 1},
    {Op::kHistogramAbove, "histogram_above", 1},
    {Op::kTopk, "topk", 1},
    {Op::kArgtopk, "argtopk", 1},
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
  return info != kOps.end() ? *info : OpInfo{op, "unknown", 0};
}

absl::Status ValidateInput(const Input& input) {
  const DType dtype = internal::TypeOf(input);
  const Shape& shape = ShapeOf(input);
  WARPFOLD_TRY_ASSIGN(const int64_t bytes,
                      ByteSize(dtype, std::span(shape).subspan(HasUnknownLength(input) ? 1 : 0)));
  if (const ArrayView* view = input.view(); view && std::ssize(view->bytes()) != bytes) {
    return Invalid("shape {} of {} needs {} bytes, but the data has {}", ToString(shape),
                   Name(dtype), bytes, view->bytes().size());
  }
  return absl::OkStatus();
}

absl::Status ValidatePair(const Input& a, const Input& b) {
  const Shape& left = ShapeOf(a);
  const Shape& right = ShapeOf(b);
  const int unknown = HasUnknownLength(a) || HasUnknownLength(b) ? 1 : 0;
  if (left.size() != right.size() ||
      !std::equal(left.begin() + unknown, left.end(), right.begin() + unknown)) {
    return Invalid("the arrays differ in shape: {} and {}", ToString(left), ToString(right));
  }
  return absl::OkStatus();
}

}  // namespace

std::span<const Op> AllOps() {
  static constexpr auto kAll = [] {
    std::array<Op, kOps.size()> all{};
    std::ranges::transform(kOps, all.begin(), &OpInfo::op);
    return all;
  }();
  return kAll;
}

bool NeedsTwoArrays(Op op) { return Info(op).arrays == 2; }

bool HasPartialState(Op op, const Options& options) {
  if (op >= Op::kHistogram && op <= Op::kHistogramAbove) return options.range.has_value();
  return op < Op::kLogsumexp || op > Op::kArgtopk;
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
  for (const Op op : request.ops) {
    const OpInfo info = Info(op);
    if (info.arrays == 0) return Invalid("unknown operation {}", static_cast<int>(op));
    if (info.arrays == 2 && !request.b) return Invalid("{} needs two arrays", info.name);
  }
  const Options& options = request.options;
  if (options.ddof < 0) return Invalid("ddof must be 0 or more, not {}", options.ddof);
  if (!(options.rtol >= 0)) return Invalid("rtol must be 0 or more, not {}", options.rtol);
  if (!(options.atol >= 0)) return Invalid("atol must be 0 or more, not {}", options.atol);
  const internal::Inputs inputs = internal::InputsOf(request);
  for (const Input* input : inputs) {
    WARPFOLD_TRY(ValidateInput(*input));
    if (input->source() != nullptr &&
        std::ranges::count(inputs, input->source(), &Input::source) > 1) {
      return Invalid("one Source cannot be both inputs");
    }
  }
  if (request.b) WARPFOLD_TRY(ValidatePair(request.a, *request.b));
  return internal::ValidateGrouping(request);
}

}  // namespace warpfold
