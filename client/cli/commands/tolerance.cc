#include "client/cli/commands/tolerance.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "client/formats/elements.h"
#include "client/src/status.h"

namespace warpfold::cli {
namespace {

using formats::Spacing;

absl::StatusOr<std::optional<double>> ParseLimit(std::string_view flag, const Flags::Text& text,
                                                 double least, double most) {
  if (!text) return std::nullopt;
  WARPFOLD_ASSIGN_OR_RETURN(const double limit, ParseFloat(flag, *text));
  if (limit >= least && limit <= most && std::isfinite(limit)) return limit;
  if (std::isinf(most))
    return internal::Invalid("{} takes {} or more, not '{}'", flag, least, *text);
  return internal::Invalid("{} takes {} to {}, not '{}'", flag, least, most, *text);
}

// One side of a pair, in one block.
struct Side {
  // One unit in its last place, at the size of `value`.
  double UnitAt(double value, size_t index) const {
    if (scales.empty()) return spacing ? spacing->At(value) : 0;
    const double scale = std::abs(scales[index]);
    return spacing && scale > 0 ? scale * spacing->At(value / scale) : scale;
  }

  DType dtype;
  // Of the type in its file.
  std::optional<Spacing> spacing;
  // Of a dequantized weight: the place of its scales among the sieve's arrays, and their values.
  std::optional<size_t> scales_at;
  std::vector<double> scales;
};

// Applies the server's rule for mismatches, and then --ulps. T holds both types exactly.
template <typename T>
class PairJudge {
 public:
  PairJudge(const Tolerance& tolerance, std::array<Side, 2> sides, Findings& findings)
      : options_(tolerance.options),
        ulps_(tolerance.ulps),
        sides_(std::move(sides)),
        findings_(findings) {}

  void operator()(const Sieve::Block& block) {
    if (block.position == 0) findings_ = {};
    const size_t count = block.keep.size();
    std::vector<T> a(count), b(count);
    formats::Widen<T>(sides_[0].dtype, block.elements[0], a);
    formats::Widen<T>(sides_[1].dtype, block.elements[1], b);
    std::array<Side, 2> sides = sides_;
    for (Side& side : sides) {
      if (!side.scales_at) continue;
      side.scales.resize(count);
      formats::Widen<double>(DType::kF64, block.elements[*side.scales_at], side.scales);
    }
    for (size_t i = 0; i < count; ++i) {
      if (block.keep[i] == 0) continue;
      const auto distance = static_cast<double>(std::abs(a[i] - b[i]));
      if (std::isfinite(a[i]) && std::isfinite(b[i])) {
        const auto size = static_cast<double>(std::abs(b[i]));
        if (distance <= options_.atol + options_.rtol * size) continue;
        if (ulps_ &&
            distance <= *ulps_ * std::max(sides[0].UnitAt(size, i), sides[1].UnitAt(size, i)))
          continue;
      } else if (options_.nan != NanPolicy::kPropagate && (std::isnan(a[i]) || std::isnan(b[i]))) {
        continue;  // The server skips it, or refuses it.
      } else if (a[i] == b[i] || (options_.equal_nan && std::isnan(a[i]) && std::isnan(b[i]))) {
        block.keep[i] = 0;
        ++findings_.set_aside;
        continue;
      }
      // A NaN is the largest distance.
      if (findings_.mismatches++ == 0 || (!std::isnan(largest_) && !(distance <= largest_))) {
        largest_ = distance;
        findings_.worst = block.position + static_cast<int64_t>(i);
      }
    }
  }

 private:
  Options options_;
  std::optional<double> ulps_;
  std::array<Side, 2> sides_;
  Findings& findings_;
  double largest_ = 0;
};

double LargestDistance(const Reply& reply) {
  return reply.Find(Op::kMaxAbsDiff)->values<double>()[0];
}

}  // namespace

absl::StatusOr<Tolerance> ParseTolerance(const Flags& flags) {
  Tolerance tolerance;
  WARPFOLD_ASSIGN_OR_RETURN(tolerance.options, ParseOptions(flags, NanPolicy::kPropagate));
  const std::vector<double> nothing;
  WARPFOLD_RETURN_IF_ERROR(Validate(
      {.ops = {Op::kMismatches}, .a = nothing, .b = nothing, .options = tolerance.options}));
  WARPFOLD_ASSIGN_OR_RETURN(tolerance.ulps, ParseLimit("--ulps", flags.ulps, 0, INFINITY));
  WARPFOLD_ASSIGN_OR_RETURN(tolerance.min_cosine,
                            ParseLimit("--min-cosine", flags.min_cosine, -1, 1));
  WARPFOLD_ASSIGN_OR_RETURN(
      tolerance.max_mismatch_fraction,
      ParseLimit("--max-mismatch-fraction", flags.max_mismatch_fraction, 0, 1));
  if (!tolerance.max_mismatch_fraction &&
      (!flags.min_cosine || flags.rtol || flags.atol || flags.ulps))
    tolerance.max_mismatch_fraction = 0;
  return tolerance;
}

bool Tolerance::Fails(const Row& row) const {
  const int64_t mismatches = row.Count(Op::kMismatches);
  if (mismatches > 0 && !std::isfinite(LargestDistance(row.reply))) return true;
  if (max_mismatch_fraction && mismatches > 0 &&
      static_cast<double>(mismatches) / static_cast<double>(row.elements()) >
          *max_mismatch_fraction) {
    return true;
  }
  if (!min_cosine) return false;
  const Cell cosine = row.Get(Op::kCosine);
  if (cosine != Cell()) return !(std::get<double>(cosine) >= *min_cosine);
  // An array of zeros has no cosine. --ulps does not excuse it, since under a scale that is large
  // enough every weight rounds correctly to zero.
  return mismatches > 0 || LargestDistance(row.reply) > options.atol;
}

bool Tolerance::NeedsCloserLook(const Reply& reply) const {
  // Under --atol alone, the largest distance is a mismatch if any is.
  return std::isnan(LargestDistance(reply)) ||
         (reply.Find(Op::kMismatches)->values<int64_t>()[0] > 0 && (options.rtol > 0 || ulps));
}

CloserLook::CloserLook(const Tolerance& tolerance, const std::array<Operand, 2>& pair,
                       Source* filter) {
  std::vector<Source*> arrays = {pair[0].values, pair[1].values};
  std::array<Side, 2> sides;
  bool has_wide_integers = false;
  for (size_t i = 0; i < pair.size(); ++i) {
    const DType dtype = pair[i].values->dtype();
    has_wide_integers |= dtype == DType::kI64 || dtype == DType::kU64;
    sides[i] = {.dtype = dtype, .spacing = formats::SpacingOf({dtype})};
    if (!pair[i].entry->found) continue;
    const auto& [file, array] = *pair[i].entry->found;
    if (array->encoding != formats::Encoding::kPlain)
      sides[i].spacing = formats::SpacingOf(array->type());
    if (!array->factors || !tolerance.ulps) continue;
    sides[i].spacing = formats::SpacingOf(array->factors->value);
    sides[i].scales_at = arrays.size();
    scales_[i] = file.ReadScales(*array);
    arrays.push_back(scales_[i].get());
  }
  sieve_.emplace(std::move(arrays), 2, filter,
                 has_wide_integers
                     ? Sieve::Judge(PairJudge<long double>(tolerance, sides, findings_))
                     : Sieve::Judge(PairJudge<double>(tolerance, sides, findings_)));
}

}  // namespace warpfold::cli
