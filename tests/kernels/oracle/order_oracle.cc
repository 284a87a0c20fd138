#include "tests/kernels/oracle/order_oracle.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <span>
#include <utility>

#include "tests/kernels/oracle/exact.h"
#include "tests/kernels/oracle/oracle.h"
#include "tests/kernels/oracle/real.h"

namespace warpfold::test {
namespace {

using core::Result;
using Ranked = std::span<const Entry>;

constexpr double kMax = std::numeric_limits<double>::max();
constexpr double kLeast = std::numeric_limits<double>::denorm_min();

bool RanksAbove(const Entry& x, const Entry& y) {
  if (x.value > y.value) return true;
  if (x.value == y.value) return x.value == 0 && !std::signbit(x.value) && std::signbit(y.value);
  return std::isnan(x.value) && !std::isnan(y.value);
}

bool HasNan(Ranked group) { return !group.empty() && std::isnan(group.front().value); }

void AppendQuantiles(Op op, Ranked group, std::span<const double> qs, DType to,
                     std::vector<Expected>& out) {
  if (group.empty() || HasNan(group)) {
    out.insert(out.end(), qs.size(),
               FloatResult(op, group.empty() ? std::nullopt : std::optional<double>(NAN), to));
    return;
  }
  std::vector<int64_t> ends;
  int64_t n = 0;
  for (const Entry& entry : group) ends.push_back(n += entry.weight);
  const auto ascending = [&](double rank) {
    const auto end = std::ranges::upper_bound(ends, n - 1 - static_cast<int64_t>(rank));
    return group[end - ends.begin()].value;
  };
  for (const double q : qs) {
    const double h = q * static_cast<double>(n - 1);
    const LongDouble low = ascending(std::floor(h));
    const LongDouble high = ascending(std::ceil(h));
    // A sum gives the infinity, or NaN between two that differ.
    const double point =
        std::isinf(low) || std::isinf(high)
            ? static_cast<double>(low + high)
            : Round(Rational(low) + (Rational(high) - Rational(low)) * (h - std::floor(h)), to);
    out.emplace_back(FloatResult(op, point, to));
  }
}

Result Top(Op op, DType dtype, DType to, Ranked group, int64_t rank) {
  const bool exists = rank < std::ssize(group);
  if (op == Op::kTopk) {
    return ElementResult(op, dtype, exists ? std::optional(group[rank].value) : std::nullopt, to);
  }
  return {op, DType::kI64, static_cast<uint64_t>(exists ? group[rank].position : -1), exists};
}

// The counts below the edges, in each bin, and above.
std::vector<int64_t> Count(Ranked group, std::span<const double> edges) {
  std::vector<int64_t> counts(edges.size() + 1);
  for (const Entry& entry : group) {
    if (std::isnan(entry.value)) continue;
    const int64_t edges_reached = std::ranges::upper_bound(edges, entry.value) - edges.begin();
    counts[edges_reached - (entry.value == edges.back() ? 1 : 0)] += entry.weight;
  }
  return counts;
}

double RoundToward(LongDouble x, double direction) {
  const auto nearest = static_cast<double>(x);
  return (direction < 0 ? nearest > x : nearest < x) ? std::nextafter(nearest, direction) : nearest;
}

Range DefaultRange(std::span<const std::vector<Entry>> groups, int64_t bins) {
  LongDouble least = HUGE_VALL;
  LongDouble greatest = -HUGE_VALL;
  for (const std::vector<Entry>& group : groups) {
    for (const Entry& entry : group) {
      if (!std::isfinite(entry.value)) continue;
      least = std::min(least, entry.value);
      greatest = std::max(greatest, entry.value);
    }
  }
  if (least > greatest) return {0, 1};
  const Range range{RoundToward(least, -HUGE_VAL), RoundToward(greatest, HUGE_VAL)};
  if (range.low < range.high) return range;
  const double x = range.low;
  const double ulp = x == 0 ? 0 : std::ldexp(1, std::ilogb(x) - 52);
  const double margin = std::max(0.5, static_cast<double>(bins) * ulp);
  // The edges must stay finite.
  return {std::max(x - margin, -kMax), std::min(x + margin, kMax)};
}

Expected Prod(Ranked group) {
  // Long products leave MPFR's usual range of exponents.
  mpfr_set_emin(mpfr_get_emin_min());
  mpfr_set_emax(mpfr_get_emax_max());
  // If a double holds the product, no step rounds.
  constexpr int kPrecision = 192;
  Real product(1, kPrecision);
  Real power(0, kPrecision);
  for (const Entry& entry : group) {
    mpfr_pow_ui(power.get(), Real(entry.value).get(), entry.weight, MPFR_RNDN);
    mpfr_mul(product.get(), product.get(), power.get(), MPFR_RNDN);
  }
  if (mpfr_zero_p(product.get())) return FloatResult(Op::kProd, 0.0);
  const Result nearest = FloatResult(Op::kProd, mpfr_get_d(product.get(), MPFR_RNDN));
  if (!mpfr_number_p(product.get()) || mpfr_get_exp(product.get()) > 1024) return nearest;
  return {nearest,
          Range{mpfr_get_d(product.get(), MPFR_RNDD), mpfr_get_d(product.get(), MPFR_RNDU)}};
}

Expected Logsumexp(Ranked group) {
  const LongDouble max = group.empty() ? -HUGE_VALL : group.front().value;
  if (!std::isfinite(max)) return FloatResult(Op::kLogsumexp, static_cast<double>(max));
  // max + ln(1 + rest), where the rest leaves out one maximum, and so may be tiny.
  constexpr int kPrecision = 96;
  Real result(group.front().weight - 1, kPrecision);
  Real term(0, kPrecision);
  for (size_t i = 1; i < group.size() && max - group[i].value < 900;) {
    const LongDouble value = group[i].value;
    int64_t weight = 0;
    for (; i < group.size() && group[i].value == value; ++i) weight += group[i].weight;
    mpfr_sub(term.get(), Real(value).get(), Real(max).get(), MPFR_RNDN);
    mpfr_exp(term.get(), term.get(), MPFR_RNDN);
    mpfr_mul_si(term.get(), term.get(), weight, MPFR_RNDN);
    mpfr_add(result.get(), result.get(), term.get(), MPFR_RNDN);
  }
  mpfr_log1p(result.get(), result.get(), MPFR_RNDN);
  mpfr_add(result.get(), result.get(), Real(max).get(), MPFR_RNDN);
  const LongDouble exact = mpfr_get_ld(result.get(), MPFR_RNDN);
  const LongDouble error = 1e-13L * std::max(std::abs(exact), std::abs(max)) + kLeast;
  return {FloatResult(Op::kLogsumexp, static_cast<double>(exact)),
          Range{exact == 0 ? 0 : RoundToward(exact - error, HUGE_VAL),
                RoundToward(exact + error, -HUGE_VAL)}};
}

// Rounding keeps order, so it keeps an inexact result within its bounds.
Expected Narrowed(Expected expected, DType to) {
  expected.result = FloatResult(expected.result.op,
                                RoundElement(std::bit_cast<double>(expected.result.bits), to), to);
  if (std::optional<Range>& bounds = expected.bounds) {
    bounds = Range{RoundElement(bounds->low, to), RoundElement(bounds->high, to)};
  }
  return expected;
}

}  // namespace

bool IsInexact(Op op) { return op == Op::kProd || op == Op::kLogsumexp; }

bool NeedsOrderOracle(Op op) { return op >= Op::kProd && op <= Op::kArgtopk; }

std::vector<int64_t> ValueShape(Op op, std::vector<int64_t> groups,
                                const core::OrderOptions& order) {
  if (op == Op::kHistogramEdges) return {order.bins + 1};
  if (op == Op::kHistogram) groups.push_back(order.bins);
  if (op == Op::kQuantile) groups.push_back(std::ssize(order.q));
  if (op == Op::kTopk || op == Op::kArgtopk) groups.push_back(order.k);
  return groups;
}

OrderOracle::OrderOracle(DType dtype, core::OrderOptions order,
                         std::vector<std::vector<Entry>> groups, DType result_dtype)
    : dtype_(dtype), to_(result_dtype), order_(std::move(order)), groups_(std::move(groups)) {
  for (std::vector<Entry>& group : groups_) {
    std::ranges::stable_sort(group,
                             [](const Entry& x, const Entry& y) { return RanksAbove(x, y); });
  }
}

std::vector<double> OrderOracle::Edges(DType to) const {
  const Range range = order_.range ? *order_.range : DefaultRange(groups_, order_.bins);
  const mpq_class width = (mpq_class(range.high) - range.low) / order_.bins;
  std::vector<double> edges;
  for (int64_t i = 0; i <= order_.bins; ++i) edges.push_back(Round(range.low + width * i, to));
  return edges;
}

std::vector<Expected> OrderOracle::Solve(Op op) const {
  std::vector<Expected> out;
  std::vector<double> edges;
  if (op >= Op::kHistogram && op <= Op::kHistogramAbove)
    edges = Edges(op == Op::kHistogramEdges ? to_ : DType::kF64);
  if (op == Op::kHistogramEdges) {
    for (const double edge : edges) out.emplace_back(FloatResult(op, edge, to_));
    return out;
  }
  for (const Ranked group : groups_) {
    switch (op) {
      case Op::kProd:
        out.push_back(Narrowed(Prod(group), to_));
        break;
      case Op::kLogsumexp:
        out.push_back(Narrowed(Logsumexp(group), to_));
        break;
      case Op::kMedian:
        AppendQuantiles(op, group, {{0.5}}, to_, out);
        break;
      case Op::kQuantile:
        AppendQuantiles(op, group, order_.q, to_, out);
        break;
      case Op::kHistogram: {
        const std::vector<int64_t> counts = Count(group, edges);
        for (int64_t i = 1; i <= order_.bins; ++i) out.emplace_back(IntegerResult(op, counts[i]));
        break;
      }
      case Op::kHistogramBelow:
        out.emplace_back(IntegerResult(op, Count(group, edges).front()));
        break;
      case Op::kHistogramAbove:
        out.emplace_back(IntegerResult(op, Count(group, edges).back()));
        break;
      case Op::kTopk:
      case Op::kArgtopk:
        for (int64_t i = 0; i < order_.k; ++i) out.emplace_back(Top(op, dtype_, to_, group, i));
        break;
      default:
        std::abort();
    }
  }
  return out;
}

}  // namespace warpfold::test
