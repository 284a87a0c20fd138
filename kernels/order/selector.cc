#include "kernels/order/selector.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "kernels/types/status_macros.h"

namespace warpfold::core {
namespace {

// With many prefixes the counters no longer fit the fast memory, but few elements then match.
constexpr int kUsualDigitBits = 8;
// With very many, digits are shorter still. The host has a copy of the counters, which no lease
// counts.
constexpr int kMostCounterBits = 22;

int64_t CountersFor(int64_t ranks) {
  return std::clamp(ranks << kUsualDigitBits, Counters::kFast, int64_t{1} << kMostCounterBits);
}

// The first digit is so long that only NaN has a 0 there, even among doubles.
int FirstBits(int width) { return std::min(width, Counters::kFastBits); }
static_assert(Counters::kFastBits >= 13);

// Top() may list 2^this elements too many: few enough to sort in no time.
int SlackBits(int64_t elements) {
  return std::max(16, BitWidth(elements | 1) - Counters::kFastBits);
}

}  // namespace

int64_t Selector::Bytes(int64_t ranks) {
  return (CountersFor(ranks) + ranks) * int64_t{sizeof(Word)};
}

int64_t Selector::MostListed(int64_t k, int64_t elements) {
  return std::min(elements, SaturatingSum(k, int64_t{1} << SlackBits(elements)));
}

absl::StatusOr<std::vector<Word>> Selector::Count(const SweepVisitor& visitor, int64_t counters) {
  std::vector<Word> counts(counters);
  const int64_t bytes = counters * int64_t{sizeof(Word)};
  WARPFOLD_RETURN_IF_ERROR(workspace_.worker().Zero(counters_, bytes));
  WARPFOLD_RETURN_IF_ERROR(workspace_.Sweep(members_, visitor, {counters_, counters}));
  WARPFOLD_RETURN_IF_ERROR(workspace_.worker().Fetch(counts.data(), counters_, bytes));
  return counts;
}

absl::Status Selector::Start(int64_t most_ranks) {
  WARPFOLD_ASSIGN_OR_RETURN(counters_, workspace_.New<Word>(CountersFor(most_ranks) + most_ranks));
  prefixes_ = counters_ + CountersFor(most_ranks);
  const int bits = FirstBits(width_);
  WARPFOLD_ASSIGN_OR_RETURN(first_counts_,
                            Count(CountDigits{.bits = bits, .shift = width_ - bits}, 1 << bits));
  size_ =
      static_cast<int64_t>(std::accumulate(first_counts_.begin(), first_counts_.end(), Word{0}));
  return absl::OkStatus();
}

// `counts` has a row of digits for each different prefix of the targets.
void Selector::Extend(std::span<Target> targets, std::span<const Word> counts, int bits) {
  for (size_t i = 0; i < targets.size(); counts = counts.subspan(size_t{1} << bits)) {
    const uint64_t prefix = targets[i].prefix;
    int64_t above = targets[i].above;
    for (uint64_t digit = 0; i < targets.size() && targets[i].prefix == prefix; ++i) {
      while (above + static_cast<int64_t>(counts[digit]) <= targets[i].rank)
        above += counts[digit++];
      targets[i] = {targets[i].rank, prefix << bits | digit, above,
                    static_cast<int64_t>(counts[digit])};
    }
  }
}

int Selector::FirstDigit(std::span<Target> targets) const {
  Extend(targets, first_counts_, FirstBits(width_));
  return width_ - FirstBits(width_);
}

absl::StatusOr<int> Selector::NextDigit(std::span<Target> targets, int left) {
  std::vector<uint64_t> prefixes;
  for (const Target& target : targets) {
    if (prefixes.empty() || prefixes.back() != target.prefix) prefixes.push_back(target.prefix);
  }
  const auto prefix_bits = static_cast<int>(std::bit_width(prefixes.size() - 1));
  const int wanted = std::max(Counters::kFastBits - prefix_bits, kUsualDigitBits);
  const int bits = std::min({left, wanted, kMostCounterBits - prefix_bits});
  if (prefixes.size() > 1) {
    WARPFOLD_RETURN_IF_ERROR(
        workspace_.worker().Fetch(prefixes_, prefixes.data(), prefixes.size() * sizeof(uint64_t)));
  }
  const CountDigits digits{.prefixes = prefixes_,
                           .count = static_cast<int>(prefixes.size()),
                           .first = prefixes.front(),
                           .last = prefixes.back(),
                           .bits = bits,
                           .shift = left - bits};
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<Word> counts,
                            Count(digits, std::ssize(prefixes) << bits));
  Extend(targets, counts, bits);
  return left - bits;
}

absl::StatusOr<std::vector<Value>> Selector::Find(std::span<const int64_t> ranks) {
  std::vector<Target> targets;
  targets.reserve(ranks.size());
  for (const int64_t rank : ranks) targets.push_back({rank});
  for (int left = FirstDigit(targets); left > 0;) {
    WARPFOLD_ASSIGN_OR_RETURN(left, NextDigit(targets, left));
  }
  std::vector<Value> values;
  values.reserve(ranks.size());
  for (const Target& target : targets)
    values.push_back(ValueOfRadixKey(members_.layout.a, target.prefix));
  return values;
}

absl::StatusOr<SortWork> Selector::Top(int64_t k) {
  if (size_ == 0) return workspace_.NewSort(0);
  const int64_t elements = members_.chunk.count;
  Target last{std::min(k, size_) - 1};
  const auto too_many = [&] { return last.above + last.alike > MostListed(k, elements); };
  int left = FirstDigit({&last, 1});
  while (left > 0 && too_many()) {
    WARPFOLD_ASSIGN_OR_RETURN(left, NextDigit({&last, 1}, left));
  }
  Collect collect{
      .radix_key = ((last.prefix + 1) << left) - 1, .end = elements, .count = counters_};
  if (too_many()) {  // They are all equal, so the first ones do.
    const int shift = SlackBits(elements);
    WARPFOLD_ASSIGN_OR_RETURN(
        const std::vector<Word> ties,
        Count(CountTies{.radix_key = last.prefix, .shift = shift}, Counters::kFast));
    int64_t blocks = 0;
    for (last.alike = 0; last.above + last.alike <= last.rank;) last.alike += ties[blocks++];
    collect.end = blocks << shift;
  }
  WARPFOLD_ASSIGN_OR_RETURN(const SortWork work, workspace_.NewSort(last.above + last.alike));
  collect.indices = work.list.indices;
  WARPFOLD_RETURN_IF_ERROR(workspace_.worker().Zero(collect.count, sizeof(Word)));
  WARPFOLD_RETURN_IF_ERROR(workspace_.Sweep(members_, collect, {}));
  return work;
}

}  // namespace warpfold::core
