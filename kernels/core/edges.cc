#include "kernels/core/edges.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "kernels/core/big_float.h"

namespace warpfold::core {

std::vector<double> Edges(Range range, int64_t bins) {
  std::vector<double> edges(bins + 1);
  Arena arena;
  for (int64_t i = 0; i <= bins; ++i) {
    Digits digits = arena.Reset();
    const auto number = [&](double x) { return BigFloat(digits, Decompose(x)); };
    const BigFloat weighted = number(range.high) * number(static_cast<double>(i)) -
                              number(range.low) * number(static_cast<double>(i - bins));
    edges[i] = FromBits(weighted.Over(number(static_cast<double>(bins))).bits);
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
