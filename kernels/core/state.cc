#include "kernels/core/state.h"

#include "absl/strings/str_format.h"
#include "kernels/core/finalize.h"
#include "kernels/core/long_sum.h"
#include "kernels/core/reducers.h"

namespace warpfold::core {

void State::Merge(std::span<const Word> other) {
  const Layout& layout = plan_->layout;
  AllReducers::ForEach(layout.reducers, [&]<class R>(R) {
    const Slot slot = layout.slot(R::kId);
    Word* const to = &words_[slot.offset];
    const Word* const from = &other[slot.offset];
    if constexpr (R::kKind == Kind::kCounter) {
      to[0] += from[0];
    } else if constexpr (R::kKind == Kind::kExtreme) {
      Extreme::Read(from).MergeInto(to);
    } else {
      to[0] |= from[0];
      for (int i = 1; i < slot.words; ++i) to[i] += from[i];
      Normalize(words_.data(), slot);
    }
  });
}

absl::Status State::CheckNan() const {
  const Layout& layout = plan_->layout;
  if (!layout.reducers.Has(Reducer::kFirstNan)) return absl::OkStatus();
  const Extreme first = StateTotals{layout, words_.data()}.Best(Reducer::kFirstNan);
  if (first.key != kNanKey) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "the input has a NaN at position %d, and the NaN policy is 'error'", first.position()));
}

absl::StatusOr<std::vector<Result>> State::Finalize() const {
  if (absl::Status status = CheckNan(); !status.ok()) return status;
  const Layout& layout = plan_->layout;
  const StateTotals totals{layout, words_.data()};
  const Finalizer finalize(layout, totals);
  std::vector<Result> results;
  results.reserve(plan_->ops.size());
  for (const Op op : plan_->ops) {
    const DType dtype = ResultType(op, layout);
    const Outcome outcome = finalize(op);
    if (outcome.verdict == Verdict::kOverflow) {
      return absl::OutOfRangeError(
          absl::StrFormat("the %s does not fit in %s; ask for it as a float (as_float, --as-float)",
                          Info(op).name.data(), Info(dtype).name.data()));
    }
    results.push_back({op, dtype, outcome.bits, outcome.verdict == Verdict::kValid});
  }
  return results;
}

}  // namespace warpfold::core
