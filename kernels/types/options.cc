#include "kernels/types/options.h"

#include <cmath>
#include <utility>
#include <vector>

#include "kernels/types/dtypes.h"
#include "kernels/types/invalid.h"
#include "kernels/types/status_macros.h"

namespace warpfold::core {
namespace {

absl::Status CheckOptions(const Options& options) {
  if (options.ddof < 0) return Invalid("ddof must not be negative, but it is %d", options.ddof);
  if (options.nan < NanPolicy::kPropagate || options.nan > NanPolicy::kError) {
    return Invalid("unknown NaN policy %d", static_cast<int>(options.nan));
  }
  if (options.result_dtype < DType::kF16 || options.result_dtype > DType::kF64) {
    return Invalid("result_dtype must be f64, f32, bf16 or f16, but it is %s",
                   Name(options.result_dtype).data());
  }
  for (const auto& [name, value] : {std::pair{"rtol", options.rtol}, {"atol", options.atol}}) {
    if (!(value >= 0)) return Invalid("%s must be zero or more, but it is %g", name, value);
  }
  return absl::OkStatus();
}

absl::Status CheckQuantiles(const std::vector<double>& all) {
  if (all.empty()) return Invalid("quantile needs at least one q");
  if (std::ssize(all) > kMaxQuantiles) {
    return Invalid("there are %d values of q; the limit is %d", all.size(), kMaxQuantiles);
  }
  for (const double q : all) {
    if (!(q >= 0 && q <= 1)) return Invalid("q must be from 0 to 1, but it is %g", q);
  }
  return absl::OkStatus();
}

absl::Status CheckOrder(Op op, const Options& options) {
  if (op == Op::kQuantile) return CheckQuantiles(options.q);
  if ((op == Op::kTopk || op == Op::kArgtopk) && options.k < 1) {
    return Invalid("%s needs a k of at least 1, but it is %d", Info(op).name.data(), options.k);
  }
  if (Info(op).method != Method::kHistogram) return absl::OkStatus();
  if (options.bins < 1 || options.bins > kMaxBins) {
    return Invalid("bins must be from 1 to %d, but it is %d", kMaxBins, options.bins);
  }
  const auto [low, high] = options.range.value_or(Range{0, 1});
  if (std::isfinite(low) && std::isfinite(high) && low < high) return absl::OkStatus();
  return Invalid("a histogram's range must be finite, with low below high, but it is [%g, %g]", low,
                 high);
}

}  // namespace

absl::Status CheckOperations(std::span<const Op> ops, bool paired, const Options& options) {
  if (ops.empty()) return Invalid("the request names no operation");
  WARPFOLD_RETURN_IF_ERROR(CheckOptions(options));
  for (const Op op : ops) {
    if (!IsKnown(op)) return Invalid("unknown operation %d", static_cast<int>(op));
    if (Info(op).arrays == 2 && !paired) {
      return Invalid("%s needs two arrays, but only one was given", Info(op).name.data());
    }
    WARPFOLD_RETURN_IF_ERROR(CheckOrder(op, options));
  }
  return absl::OkStatus();
}

absl::Status CheckPartialStates(std::span<const Op> ops, const Options& options) {
  for (const Op op : ops) {
    if (HasPartialState(op, options)) continue;
    const char* const name = Info(op).name.data();
    if (Info(op).method == Method::kHistogram) {
      return Invalid("%s has a partial state only if its range is given", name);
    }
    return Invalid("%s has no partial state, because it reads the whole input more than once",
                   name);
  }
  return absl::OkStatus();
}

DType ResultType(Op op, DType a, bool as_float, DType floats) {
  const Yields yields = Info(op).yields;
  if (yields == Yields::kInteger) return DType::kI64;
  if (yields == Yields::kBool) return DType::kBool;
  if (yields == Yields::kFloat || IsFloat(a) || (yields == Yields::kTotal && as_float))
    return floats;
  return IsUnsigned(a) ? DType::kU64 : DType::kI64;
}

std::optional<int64_t> LastAxis(Op op, int64_t quantiles, int64_t k, int64_t bins) {
  if (op == Op::kQuantile) return quantiles;
  if (op == Op::kHistogram) return bins;
  if (op == Op::kHistogramEdges) return bins + 1;
  if (op == Op::kTopk || op == Op::kArgtopk) return k;
  return std::nullopt;
}

Shape ResultShape(Op op, Shape groups, std::optional<int64_t> last_axis) {
  if (op == Op::kHistogramEdges) groups.clear();  // All groups share them.
  if (last_axis) groups.push_back(*last_axis);
  return groups;
}

}  // namespace warpfold::core
