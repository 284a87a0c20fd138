// The operations and their options. docs/numerics.md defines each operation.

#ifndef WARPFOLD_KERNELS_INCLUDE_WARPFOLD_OPERATIONS_H_
#define WARPFOLD_KERNELS_INCLUDE_WARPFOLD_OPERATIONS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "warpfold/types.h"

namespace warpfold {

// The numbers are those of the wire API.
enum class Op : uint8_t {
  // On one array. In a request with two, they read `a`.
  kCount = 1,
  kNanCount,
  kInfCount,
  kCountNonzero,
  kAny,
  kAll,
  kAnyZero,
  kSum,
  kMean,
  kVar,
  kStd,
  kSumsq,
  kL1,
  kL2,
  kAbsmax,
  kMin,
  kMax,
  kArgmin,
  kArgmax,
  kProd,

  // These read the input more than once, so all of it is held until they end, and they have
  // no partial state. The exception is a histogram with a given range.
  kLogsumexp,
  kMedian,
  kQuantile,        // Adds a last axis, with a value for each of Options::q.
  kHistogram,       // Adds a last axis, with the count of each bin.
  kHistogramEdges,  // All groups share them, so the shape is (bins + 1).
  kHistogramBelow,
  kHistogramAbove,
  kTopk,     // Adds a last axis of Options::k values, greatest first.
  kArgtopk,  // Their positions.

  // On two arrays of any two element types. Each extent of `b` is that of `a`, or 1 to repeat it.
  kDot = 64,
  kSse,
  kMse,
  kRmse,
  kMae,
  kMaxAbsDiff,
  kArgmaxAbsDiff,
  kCosine,
  kCov,
  kCorr,
  kMismatches,
  kWeightedMean,
};

// Every operation that this library knows.
std::span<const Op> AllOps();

// Whether `op` reads two arrays.
bool NeedsTwoArrays(Op op);

// "sum", "max_abs_diff" and so on. ParseOp is the inverse; its error suggests a close name.
std::string_view Name(Op op);
absl::StatusOr<Op> ParseOp(std::string_view name);

// What a NaN in the input does.
enum class NanPolicy : uint8_t {
  kPropagate = 1,  // Float results become NaN, and positions point at the first NaN.
  kSkip,           // The element, or the pair, takes no part.
  kError,          // The request fails and names the first NaN's position.
};

// A histogram's first and last edge: finite, with `low` below `high`.
struct Range {
  double low = 0;
  double high = 0;

  bool operator==(const Range&) const = default;
};

// Settings that the operations of one request share.
struct Options {
  NanPolicy nan = NanPolicy::kPropagate;
  // var, std and cov divide by n - ddof.
  int64_t ddof = 0;
  // Makes the sum of integers a double, which cannot overflow.
  bool as_float = false;
  // mismatches counts the pairs for which |a - b| <= atol + rtol * |b| does not hold.
  double rtol = 0;
  double atol = 0;
  // Makes two NaNs match in mismatches.
  bool equal_nan = false;
  // quantile needs at least one, each from 0 to 1.
  std::vector<double> q = {};
  // topk and argtopk need 1 or more.
  int64_t k = 0;
  int64_t bins = 10;
  // If absent, a histogram spans the finite elements.
  std::optional<Range> range = std::nullopt;
  // The type that every float result is rounded to, once: kF64, kF32, kBF16 or kF16.
  DType result_dtype = DType::kF64;
};

// Whether a request for `op` may ask for a Partial.
bool HasPartialState(Op op, const Options& options);

// The table behind the functions above. It is not part of the interface.
namespace core {

enum class Yields : uint8_t {
  kFloat,    // Options::result_dtype
  kInteger,  // i64
  kBool,     // bool
  kElement,  // As kFloat for floats, u64 for unsigned integers, otherwise i64
  kTotal,    // As kElement, or kFloat under `as_float`
};

// How an operation is computed.
enum class Method : uint8_t {
  kState,      // From its reducers.
  kLogsumexp,  // From the maximum, and then a sum.
  kRanks,      // By selecting or sorting.
  kHistogram,
};

struct OpInfo {
  Op op;
  std::string_view name;
  int arrays;
  Yields yields;
  Method method = Method::kState;
};

// In the order of the enum.
inline constexpr std::array<OpInfo, 41> kOps = {{
    {Op::kCount, "count", 1, Yields::kInteger},
    {Op::kNanCount, "nan_count", 1, Yields::kInteger},
    {Op::kInfCount, "inf_count", 1, Yields::kInteger},
    {Op::kCountNonzero, "count_nonzero", 1, Yields::kInteger},
    {Op::kAny, "any", 1, Yields::kBool},
    {Op::kAll, "all", 1, Yields::kBool},
    {Op::kAnyZero, "any_zero", 1, Yields::kBool},
    {Op::kSum, "sum", 1, Yields::kTotal},
    {Op::kMean, "mean", 1, Yields::kFloat},
    {Op::kVar, "var", 1, Yields::kFloat},
    {Op::kStd, "std", 1, Yields::kFloat},
    {Op::kSumsq, "sumsq", 1, Yields::kFloat},
    {Op::kL1, "l1", 1, Yields::kFloat},
    {Op::kL2, "l2", 1, Yields::kFloat},
    {Op::kAbsmax, "absmax", 1, Yields::kFloat},
    {Op::kMin, "min", 1, Yields::kElement},
    {Op::kMax, "max", 1, Yields::kElement},
    {Op::kArgmin, "argmin", 1, Yields::kInteger},
    {Op::kArgmax, "argmax", 1, Yields::kInteger},
    {Op::kProd, "prod", 1, Yields::kFloat},
    {Op::kLogsumexp, "logsumexp", 1, Yields::kFloat, Method::kLogsumexp},
    {Op::kMedian, "median", 1, Yields::kFloat, Method::kRanks},
    {Op::kQuantile, "quantile", 1, Yields::kFloat, Method::kRanks},
    {Op::kHistogram, "histogram", 1, Yields::kInteger, Method::kHistogram},
    {Op::kHistogramEdges, "histogram_edges", 1, Yields::kFloat, Method::kHistogram},
    {Op::kHistogramBelow, "histogram_below", 1, Yields::kInteger, Method::kHistogram},
    {Op::kHistogramAbove, "histogram_above", 1, Yields::kInteger, Method::kHistogram},
    {Op::kTopk, "topk", 1, Yields::kElement, Method::kRanks},
    {Op::kArgtopk, "argtopk", 1, Yields::kInteger, Method::kRanks},
    {Op::kDot, "dot", 2, Yields::kFloat},
    {Op::kSse, "sse", 2, Yields::kFloat},
    {Op::kMse, "mse", 2, Yields::kFloat},
    {Op::kRmse, "rmse", 2, Yields::kFloat},
    {Op::kMae, "mae", 2, Yields::kFloat},
    {Op::kMaxAbsDiff, "max_abs_diff", 2, Yields::kFloat},
    {Op::kArgmaxAbsDiff, "argmax_abs_diff", 2, Yields::kInteger},
    {Op::kCosine, "cosine", 2, Yields::kFloat},
    {Op::kCov, "cov", 2, Yields::kFloat},
    {Op::kCorr, "corr", 2, Yields::kFloat},
    {Op::kMismatches, "mismatches", 2, Yields::kInteger},
    {Op::kWeightedMean, "weighted_mean", 2, Yields::kFloat},
}};

// Where an operation is in kOps. The numbers of those on two arrays start after a gap.
constexpr size_t IndexOf(Op op) {
  constexpr size_t kFirstPair = [] {
    size_t index = 0;
    while (kOps[index].arrays == 1) ++index;
    return index;
  }();
  const auto number = static_cast<size_t>(op);
  return op < Op::kDot ? number - 1 : number - static_cast<size_t>(Op::kDot) + kFirstPair;
}

constexpr bool IsKnown(Op op) { return IndexOf(op) < kOps.size() && kOps[IndexOf(op)].op == op; }

// For a known operation.
constexpr const OpInfo& Info(Op op) { return kOps[IndexOf(op)]; }

}  // namespace core
}  // namespace warpfold

#endif  // WARPFOLD_KERNELS_INCLUDE_WARPFOLD_OPERATIONS_H_
