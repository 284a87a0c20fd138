// Gives a State, and so the tuned kernels, the interface of a grouped reduction.

#include <algorithm>
#include <utility>

#include "kernels/core/errors.h"
#include "kernels/core/group_kernels.h"
#include "kernels/core/status_macros.h"
#include "kernels/core/stepper.h"

namespace warpfold::core {
namespace {

class WholeReduction final : public GroupedReduction {
 public:
  WholeReduction(GroupedPlan plan, ReductionOptions options)
      : plan_(std::move(plan)), options_(std::move(options)), state_(plan_.plan()) {}

  const GroupedPlan& plan() const override { return plan_; }

  absl::Status Add(Lane& lane, const Chunk& chunk) override {
    const Task task{&state_, chunk.a, chunk.b, chunk.count, position_, chunk.filter};
    position_ += chunk.count;
    WARPFOLD_RETURN_IF_ERROR(lane.Run({&task, 1}).status());
    const std::optional<int64_t> nan = state_.RefusedNan();
    return nan ? NanError(options_.element_in_whole(*nan)) : absl::OkStatus();
  }

  absl::Status Finish(Lane& /*lane*/) override {
    WARPFOLD_RETURN_IF_ERROR(plan_.Close(position_));
    if (options_.keep_states) return absl::OkStatus();
    WARPFOLD_ASSIGN_OR_RETURN(results_, state_.Finalize());
    return absl::OkStatus();
  }

  absl::Status Read(Lane& lane, Op op, int64_t /*first*/, std::span<uint64_t> values,
                    std::span<Verdict> verdicts) override {
    if (values.empty()) return absl::OkStatus();
    const Result& result = *std::ranges::find(results_, op, &Result::op);
    Verdict verdict = result.valid ? Verdict::kValid : Verdict::kNull;
    uint64_t value = result.bits;
    return lane.groups().CopyResults({&value, &verdict}, 0, values, verdicts);
  }

  absl::Status ReadStates(Lane& /*lane*/, int64_t /*first*/, std::span<Word> words) override {
    std::ranges::copy(state_.words().first(words.size()), words.begin());
    return absl::OkStatus();
  }

 private:
  GroupedPlan plan_;
  const ReductionOptions options_;
  State state_;
  int64_t position_ = 0;
  std::vector<Result> results_;
};

}  // namespace

std::unique_ptr<GroupedReduction> NewWholeReduction(GroupedPlan plan, ReductionOptions options) {
  return std::make_unique<WholeReduction>(std::move(plan), std::move(options));
}

}  // namespace warpfold::core
