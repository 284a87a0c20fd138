#include "kernels/reducers/edges.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "kernels/exact/big_float.h"
#include "kernels/exact/bounded_error.h"
#include "kernels/reducers/totals.h"

namespace warpfold::core {

std::vector<double> Edges(Range range, int64_t bins, DType to) {
  std::vector<double> edges(bins + 1);
  Arena arena;
  for (int64_t i = 0; i <= bins; ++i) {
    // Where a double holds the numerator, the division is the only rounding.
    Bounded numerator;
    numerator.AddProduct(range.high, static_cast<double>(i));
    numerator.AddProduct(range.low, static_cast<double>(bins - i));
    if (to == DType::kF64 && numerator.low == 0 && numerator.radius == 0) {
      edges[i] = numerator.high / static_cast<double>(bins);
      continue;
    }
    const auto edge = [&](auto number) {
      const auto weighted = number(range.high) * number(static_cast<double>(i)) -
                            number(range.low) * number(static_cast<double>(i - bins));
      return weighted.Over(number(static_cast<double>(bins)), to);
    };
    Outcome outcome = edge([](double x) { return Bounded{x}; });
    if (outcome.verdict == Verdict::kUndecided) {
      Digits digits = arena.Reset();
      outcome = edge([&](double x) { return BigFloat(digits, Decompose(x)); });
    }
    edges[i] = FromBits(outcome.bits);
  }
  return edges;
}

Range DefaultRange(Value least, Value greatest, int64_t bins) {
  const double low = least.rest < 0 ? std::nextafter(least.x, -DBL_MAX) : least.x;
  const double high = greatest.rest > 0 ? std::nextafter(greatest.x, DBL_MAX) : greatest.x;
  if (low < high) return {low, high};
  const double ulp = std::ldexp(1.0, Decompose(low).exponent);
  const double margin = std::max(0.5, static_cast<double>(bins) * ulp);
  return {std::max(low - margin, -DBL_MAX), std::min(high + margin, DBL_MAX)};
}

}  // namespace warpfold::core
