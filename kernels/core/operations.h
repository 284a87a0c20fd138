// The table of operations: for each, its name, the reducers it needs and its type of result.

#ifndef WARPFOLD_KERNELS_CORE_OPERATIONS_H_
#define WARPFOLD_KERNELS_CORE_OPERATIONS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "kernels/core/layout.h"

namespace warpfold::core {

enum class Op : uint8_t {
  kCount,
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
  kLogsumexp,
  kMedian,
  kQuantile,
  kHistogram,
  kHistogramEdges,
  kHistogramBelow,
  kHistogramAbove,
  kTopk,
  kArgtopk,
  kDot,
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
};

enum class Yields : uint8_t {
  kFloat,    // f64
  kInteger,  // i64
  kBool,     // bool
  kElement,  // f64 for floats, u64 for unsigned integers, otherwise i64
  kTotal,    // As kElement, or f64 under `as_float`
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
  ReducerSet reducers;
  Method method = Method::kState;
};

// In the order of the enum. finalize.h turns the reducers' states into each result.
inline constexpr auto kOps = [] {
  using R = Reducer;
  // nvcc 12.0 to 12.6 reject std::to_array here.
  return std::array<OpInfo, static_cast<size_t>(Op::kMismatches) + 1>{{
      {Op::kCount, "count", 1, Yields::kInteger, {R::kCount}},
      {Op::kNanCount, "nan_count", 1, Yields::kInteger, {R::kNans}},
      {Op::kInfCount, "inf_count", 1, Yields::kInteger, {R::kInfinities}},
      {Op::kCountNonzero, "count_nonzero", 1, Yields::kInteger, {R::kNonzeros}},
      {Op::kAny, "any", 1, Yields::kBool, {R::kNonzeros}},
      {Op::kAll, "all", 1, Yields::kBool, {R::kCount, R::kNonzeros}},
      {Op::kAnyZero, "any_zero", 1, Yields::kBool, {R::kCount, R::kNonzeros}},
      {Op::kSum, "sum", 1, Yields::kTotal, {R::kSum}},
      {Op::kMean, "mean", 1, Yields::kFloat, {R::kCount, R::kSum}},
      {Op::kVar, "var", 1, Yields::kFloat, {R::kCount, R::kSum, R::kSumSquares}},
      {Op::kStd, "std", 1, Yields::kFloat, {R::kCount, R::kSum, R::kSumSquares}},
      {Op::kSumsq, "sumsq", 1, Yields::kFloat, {R::kSumSquares}},
      {Op::kL1, "l1", 1, Yields::kFloat, {R::kSumAbs}},
      {Op::kL2, "l2", 1, Yields::kFloat, {R::kSumSquares}},
      {Op::kAbsmax, "absmax", 1, Yields::kFloat, {R::kMin, R::kMax}},
      {Op::kMin, "min", 1, Yields::kElement, {R::kMin}},
      {Op::kMax, "max", 1, Yields::kElement, {R::kMax}},
      {Op::kArgmin, "argmin", 1, Yields::kInteger, {R::kMin}},
      {Op::kArgmax, "argmax", 1, Yields::kInteger, {R::kMax}},
      {Op::kProd, "prod", 1, Yields::kFloat, {R::kNegatives, R::kSumLogs}},
      {Op::kLogsumexp, "logsumexp", 1, Yields::kFloat, {}, Method::kLogsumexp},
      {Op::kMedian, "median", 1, Yields::kFloat, {}, Method::kRanks},
      {Op::kQuantile, "quantile", 1, Yields::kFloat, {}, Method::kRanks},
      {Op::kHistogram, "histogram", 1, Yields::kInteger, {}, Method::kHistogram},
      {Op::kHistogramEdges, "histogram_edges", 1, Yields::kFloat, {}, Method::kHistogram},
      {Op::kHistogramBelow, "histogram_below", 1, Yields::kInteger, {}, Method::kHistogram},
      {Op::kHistogramAbove, "histogram_above", 1, Yields::kInteger, {}, Method::kHistogram},
      {Op::kTopk, "topk", 1, Yields::kElement, {}, Method::kRanks},
      {Op::kArgtopk, "argtopk", 1, Yields::kInteger, {}, Method::kRanks},
      {Op::kDot, "dot", 2, Yields::kFloat, {R::kDot}},
      {Op::kSse, "sse", 2, Yields::kFloat, {R::kSumSquaredDiff}},
      {Op::kMse, "mse", 2, Yields::kFloat, {R::kCount, R::kSumSquaredDiff}},
      {Op::kRmse, "rmse", 2, Yields::kFloat, {R::kCount, R::kSumSquaredDiff}},
      {Op::kMae, "mae", 2, Yields::kFloat, {R::kCount, R::kSumAbsDiff}},
      {Op::kMaxAbsDiff, "max_abs_diff", 2, Yields::kFloat, {R::kMaxAbsDiff}},
      {Op::kArgmaxAbsDiff, "argmax_abs_diff", 2, Yields::kInteger, {R::kMaxAbsDiff}},
      {Op::kCosine, "cosine", 2, Yields::kFloat, {R::kDot, R::kSumSquares, R::kSumSquaresB}},
      {Op::kCov, "cov", 2, Yields::kFloat, {R::kCount, R::kDot, R::kSum, R::kSumB}},
      {Op::kCorr,
       "corr",
       2,
       Yields::kFloat,
       {R::kCount, R::kDot, R::kSum, R::kSumB, R::kSumSquares, R::kSumSquaresB}},
      {Op::kMismatches, "mismatches", 2, Yields::kInteger, {R::kMismatches}},
  }};
}();

constexpr const OpInfo& Info(Op op) { return kOps[static_cast<size_t>(op)]; }

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_OPERATIONS_H_
