#include "tests/kernels/oracle/ties.h"

#include <gmpxx.h>

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/kernels/oracle/number.h"

namespace warpfold::test {
namespace {

bool IsOneOf(Op op, std::initializer_list<Op> ops) { return std::ranges::count(ops, op) > 0; }

// The integer that below + 1/2 rounds to, after a nudge to that side.
double Nearest(int64_t below, int side) {
  const bool up = side > 0 || (side == 0 && below % 2 == 1);
  return static_cast<double>(below + (up ? 1 : 0));
}

// Positive elements, in units of 2^unit, whose sum (or sum of squares) is `total`.
std::vector<uint64_t> Split(mpz_class total, bool squares, const Format& format, int unit) {
  std::vector<uint64_t> patterns;
  while (total > 0) {
    mpz_class piece = squares ? mpz_class(sqrt(total)) : total;
    const int width = static_cast<int>(mpz_sizeinbase(piece.get_mpz_t(), 2));
    const int dropped = std::max(width - format.precision(), 0);
    piece >>= dropped;
    patterns.push_back(format.Encode(false, piece.get_ui(), unit + dropped));
    piece <<= dropped;
    total -= squares ? mpz_class(piece * piece) : piece;
  }
  return patterns;
}

}  // namespace

Tie GenerateTie(const TieRecipe& recipe, uint64_t seed) {
  const auto [op, dtype, size, side] = recipe;
  const bool squares = !IsOneOf(op, {Op::kSum, Op::kMean, Op::kL1, Op::kMae});
  const bool root = IsOneOf(op, {Op::kL2, Op::kStd, Op::kRmse});
  const bool total = IsOneOf(op, {Op::kSum, Op::kL1, Op::kSumsq, Op::kL2, Op::kDot, Op::kSse});
  const Format format(dtype);
  Random random(seed);

  // The tie is (below + 1/2) × 2^gap units, and the nudge a unit or two. The bounds leave the
  // elements, and the result, well inside their types.
  const int64_t below = Between(random, int64_t{1} << 52, (int64_t{1} << 53) - 1);
  const int power = squares && !root ? 2 : 1;
  const int least = std::max(format.low(), -1000 / power);
  const int most = std::min(format.high(), 1000 / power) - 80;
  const int gap = static_cast<int>(Between(random, 3, std::min(most - least, 150)));
  const int unit = static_cast<int>(Between(random, least, most - gap));
  mpz_class target = mpz_class(2 * below + 1) << (gap - 1);
  if (root) target *= target;
  if (!total) target *= size;

  // Squares come in pairs, x and -x, so that the mean is zero.
  std::vector<uint64_t> a = Split((squares ? target / 2 : target) + side, squares, format, unit);
  const bool signed_sum = IsOneOf(op, {Op::kSum, Op::kMean});
  const bool negative = signed_sum && Between(random, 0, 1) == 1;
  for (size_t i = 0, pieces = a.size(); i < pieces; ++i) {
    if (squares) a.push_back(format.Negate(a[i]));
    if (negative) a[i] = format.Negate(a[i]);
  }
  // The rest is zeros, or noise that cancels.
  const int64_t noise_size = signed_sum ? (size - std::ssize(a)) / 2 : 0;
  const Sample noise = Generate({.generator = "heavy", .a = dtype, .size = noise_size}, seed);
  for (const uint64_t x : noise.a.patterns) a.insert(a.end(), {x, format.Negate(x)});
  a.resize(size);
  std::shuffle(a.begin(), a.end(), random);

  Sample sample{.recipe = absl::StrCat("tie, side ", side, ", seed ", seed), .a = {dtype, a}};
  if (IsOneOf(op, {Op::kDot, Op::kCov})) {
    sample.b = sample.a;
  } else if (core::Info(op).arrays == 2) {
    sample.b = {dtype, std::vector<uint64_t>(size)};
  }
  const double expected = std::ldexp(Nearest(below, side), gap + unit * power);
  return {std::move(sample), negative ? -expected : expected};
}

Tie GenerateShortTie(const TieRecipe& recipe, uint64_t seed) {
  const auto [op, dtype, size, side] = recipe;
  const Format format(dtype);
  Random random(seed);
  // In [least, most], with at most `bits` significant bits out of `width`.
  const auto draw = [&](int64_t least, int64_t most, int width, int bits) {
    const int spare = std::max(width - bits, 0);
    return Between(random, (least >> spare) + 1, most >> spare) << spare;
  };
  constexpr int64_t kRootOf2To53 = 94906265;  // Rounded down.

  // The tie is (below + 1/2) × scale.
  int64_t below = 0;
  double scale = 0;
  std::vector<double> values;
  const int unit = static_cast<int>(Between(random, -60, 60));
  if (op == Op::kL2) {
    // (2n²)² + (2n)² + 1 = (2n² + 1)².
    const int64_t n = draw(int64_t{1} << 26, kRootOf2To53, 27, (format.precision() + 1) / 2);
    below = n * n;
    scale = std::ldexp(2, unit);
    values = {2 * static_cast<double>(below), 2 * static_cast<double>(n), side + 1.0};
    values.resize(size);
  } else if (op == Op::kVar) {
    // Two values have the variance ((x - y) / 2)², and this x² is odd, with 54 bits.
    const int64_t x = Between(random, kRootOf2To53 + 1, (int64_t{1} << 27) - 1) | 1;
    below = x * x / 2;
    scale = std::ldexp(0.5, 2 * unit);
    values = {static_cast<double>(x),
              std::ldexp(-side, static_cast<int>(Between(random, -200, -30)))};
  } else {
    below = draw(int64_t{1} << 52, (int64_t{1} << 53) - 1, 53, format.precision());
    scale = std::ldexp(op == Op::kSum ? static_cast<double>(size) : 1, unit - 1);
    const int depth = static_cast<int>(Between(random, 1, format.precision() - 1));
    const double half = (1 + std::ldexp(side, -depth)) / 2;
    values = {static_cast<double>(below), op == Op::kStd ? -half : half};
  }

  Sample sample{.recipe = absl::StrCat("short tie, side ", side, ", seed ", seed), .a = {dtype}};
  for (int64_t i = 0; i < size; ++i) {
    sample.a.patterns.push_back(format.Encode(std::ldexp(values[i % values.size()], unit)));
  }
  std::shuffle(sample.a.patterns.begin(), sample.a.patterns.end(), random);
  return {std::move(sample), Nearest(below, side) * scale};
}

}  // namespace warpfold::test
