#include "kernels/reducers/state.h"

#include "kernels/reducers/errors.h"
#include "kernels/reducers/totals.h"
#include "kernels/reducers/update.h"

namespace warpfold::core {

void State::Merge(std::span<const Word> other) {
  MergeState<Exclusive>(plan_->layout, {other.data()}, {words_.data()});
  Normalize(plan_->layout, {words_.data()});
}

std::optional<int64_t> State::RefusedNan() const {
  const Layout& layout = plan_->layout;
  if (!layout.reducers.Has(Reducer::kFirstNan)) return std::nullopt;
  const Extreme first = StateView{layout, {words_.data()}}.Best(Reducer::kFirstNan);
  return first.key == kNanKey ? std::optional(first.position()) : std::nullopt;
}

absl::Status State::CheckNan() const {
  const std::optional<int64_t> position = RefusedNan();
  return position ? NanError(*position) : absl::OkStatus();
}

absl::StatusOr<std::vector<Result>> State::Finalize() const {
  if (absl::Status status = CheckNan(); !status.ok()) return status;
  const Layout& layout = plan_->layout;
  Arena arena;
  std::vector<Result> results;
  results.reserve(plan_->ops.size());
  for (const Op op : plan_->ops) {
    const DType dtype = ResultType(op, layout);
    const Outcome outcome = FinalizeExactly(op, layout, {words_.data()}, arena);
    if (outcome.verdict == Verdict::kOverflow) return OverflowError(layout, "the sum");
    results.push_back({op, dtype, outcome.bits, outcome.verdict == Verdict::kValid});
  }
  return results;
}

}  // namespace warpfold::core
