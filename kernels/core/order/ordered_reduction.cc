// Holds the input on the device and makes every pass at the end. If only a histogram with a given
// range needs more than states, it holds a step at a time. Either way the data crosses the bus
// once.

#include "kernels/core/order/ordered_reduction.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "kernels/core/order/held_input.h"
#include "kernels/core/order/histogram.h"
#include "kernels/core/order/logsumexp.h"
#include "kernels/core/order/ranks.h"
#include "kernels/core/status_macros.h"

namespace warpfold::core {
namespace {

// The elements held at a time when one pass will do.
constexpr int64_t kStepElements = int64_t{1} << 21;

bool HasPlane(Op op) {
  return Info(op).method == Method::kRanks || Info(op).method == Method::kLogsumexp;
}

bool OnePass(const GroupedPlan& plan) {
  return std::ranges::count(plan.result_shape(), kOpenExtent) == 0 &&
         std::ranges::all_of(plan.plan().ops, [&](Op op) { return plan.plan().Merges(op); });
}

class OrderedReduction final : public GroupedReduction {
 public:
  OrderedReduction(Backend& backend, MemoryBudget& budget, GroupedPlan plan, const Chunk& resident)
      : backend_(backend),
        plan_(std::move(plan)),
        arrays_(plan_.arrays()),
        one_pass_(OnePass(plan_)),
        step_(one_pass_ && !arrays_.OnDevice(resident) ? kStepElements : INT64_MAX),
        share_(&budget),
        held_(backend, share_, arrays_, resident),
        lease_(share_) {}

  absl::Status Reserve(ReductionOptions options) {
    const Plan& plan = plan_.plan();
    WARPFOLD_RETURN_IF_ERROR(lease_.Resize(Bytes()));
    WARPFOLD_RETURN_IF_ERROR(held_.Reserve(std::min(plan_.elements(), step_)));

    std::vector<Op> ops;
    std::ranges::copy_if(plan.ops, std::back_inserter(ops),
                         [](Op op) { return Info(op).method == Method::kState; });
    if (plan.Uses(Method::kLogsumexp)) {
      ops.push_back(Op::kMax);
      WARPFOLD_ASSIGN_OR_RETURN(term_sum_, NewTermSum(backend_, share_, plan_));
    }
    // It also finds the faults in the data.
    if (!ops.empty() || plan_.keys() != nullptr || plan.layout.options.nan == NanPolicy::kError) {
      WARPFOLD_ASSIGN_OR_RETURN(
          states_,
          Create(backend_, share_, plan_.With(plan.With(std::move(ops))), std::move(options)));
    }
    return absl::OkStatus();
  }

  const GroupedPlan& plan() const override { return plan_; }

  absl::Status Add(Lane& lane, const Chunk& chunk) override {
    const int64_t origin = position_;
    position_ += chunk.count;
    for (int64_t done = 0; done < chunk.count;) {
      const Chunk step = arrays_.Slice(chunk, origin, done, step_);
      WARPFOLD_RETURN_IF_ERROR(held_.Append(lane, step));
      done += step.count;
      if (!one_pass_) continue;
      WARPFOLD_RETURN_IF_ERROR(FirstPass(lane));
      held_.Forget();
    }
    return absl::OkStatus();
  }

  absl::Status Finish(Lane& lane) override {
    WARPFOLD_RETURN_IF_ERROR(plan_.Close(position_));
    WARPFOLD_RETURN_IF_ERROR(lease_.Resize(Bytes()));
    WARPFOLD_RETURN_IF_ERROR(FirstPass(lane));
    if (states_ != nullptr) WARPFOLD_RETURN_IF_ERROR(states_->Finish(lane));
    if (!one_pass_) WARPFOLD_RETURN_IF_ERROR(LaterPasses(lane));
    term_sum_.reset();
    offsets_.reset();
    held_.Release();
    return lease_.Resize(ResultBytes());
  }

  absl::Status Read(Lane& lane, Op op, int64_t first, std::span<uint64_t> values,
                    std::span<Verdict> verdicts) override {
    if (const Plane plane = PlaneOf(op); plane.verdicts != nullptr) {
      return lane.groups().CopyResults(plane, first, values, verdicts);
    }
    if (Info(op).method == Method::kState) return states_->Read(lane, op, first, values, verdicts);
    return histogram_.Read(lane, op, first, values, verdicts);
  }

  absl::Status ReadStates(Lane& lane, int64_t first, std::span<Word> words) override {
    return words.empty() ? absl::OkStatus() : states_->ReadStates(lane, first, words);
  }

 private:
  int64_t Values(Op op) const { return plan_.Values(op, plan_.elements()); }
  int64_t OffsetBytes() const { return static_cast<int64_t>(plan_.offsets().size_bytes()); }

  int64_t ResultBytes() const {
    int64_t bytes = plan_.plan().Uses(Method::kHistogram) ? Histogram::Bytes(plan_) : 0;
    for (const OpInfo& row : kOps) {
      if (!HasPlane(row.op) || std::ranges::count(plan_.plan().ops, row.op) == 0) continue;
      bytes = SaturatingSum(bytes, Plane::Bytes(Values(row.op)));
    }
    return bytes;
  }

  // All but the held input, and what the inner reductions lease.
  int64_t Bytes() const {
    const int64_t scratch =
        std::max(plan_.plan().Uses(Method::kRanks) ? RankBytes(plan_) : 0,
                 plan_.plan().Uses(Method::kLogsumexp) ? LogsumexpBytes(plan_) : 0);
    return SaturatingSum(SaturatingSum(ResultBytes(), OffsetBytes()), scratch);
  }

  Plane PlaneOf(Op op) const {
    const auto found = planes_.find(op);
    return found != planes_.end() ? Plane::At(found->second->data(), Values(op)) : Plane{};
  }

  Members HeldMembers() const {
    const Chunk chunk = held_.chunk();
    Members members{.layout = plan_.plan().layout,
                    .run = arrays_.ToRun(chunk, held_.origin()),
                    .whole = plan_.whole(),
                    .segments = plan_.segments()};
    if (offsets_ != nullptr)
      members.segments.offsets = reinterpret_cast<int64_t*>(offsets_->data());
    if (const ByKeys* const by = plan_.keys()) {
      members.keys = chunk.keys.address();
      members.key_type = by->dtype;
      members.key_limit = by->groups;
    }
    return members;
  }

  // Takes the held elements into the states and the histogram.
  absl::Status FirstPass(Lane& lane) {
    if (offsets_ == nullptr && OffsetBytes() > 0) {
      WARPFOLD_ASSIGN_OR_RETURN(offsets_, backend_.Upload(std::as_bytes(plan_.offsets())));
    }
    if (states_ != nullptr) WARPFOLD_RETURN_IF_ERROR(states_->Add(lane, held_.chunk()));
    if (!plan_.plan().Uses(Method::kHistogram)) return absl::OkStatus();
    Workspace workspace(backend_, lane);
    if (!histogram_.started()) {
      WARPFOLD_RETURN_IF_ERROR(histogram_.Start(backend_, workspace, plan_, HeldMembers()));
    }
    return workspace.kernels().Then(histogram_.Add(workspace, HeldMembers()));
  }

  absl::Status LaterPasses(Lane& lane) {
    for (const Op op : plan_.plan().ops) {
      if (!HasPlane(op) || planes_.contains(op)) continue;
      WARPFOLD_ASSIGN_OR_RETURN(planes_[op], backend_.Allocate(Plane::Bytes(Values(op))));
    }
    const Members members = HeldMembers();
    if (plan_.plan().Uses(Method::kRanks)) {
      Workspace workspace(backend_, lane);
      const RankPlanes planes{PlaneOf(Op::kMedian), PlaneOf(Op::kQuantile), PlaneOf(Op::kTopk),
                              PlaneOf(Op::kArgtopk)};
      WARPFOLD_RETURN_IF_ERROR(workspace.kernels().Then(Rank(workspace, plan_, members, planes)));
    }
    if (term_sum_ == nullptr) return absl::OkStatus();
    Workspace workspace(backend_, lane);
    return workspace.kernels().Then(
        Logsumexp(workspace, members, *states_, *term_sum_, PlaneOf(Op::kLogsumexp)));
  }

  Backend& backend_;
  GroupedPlan plan_;
  const Arrays arrays_;
  const bool one_pass_;
  const int64_t step_;
  int64_t position_ = 0;

  MemoryBudget share_;  // So that a refusal counts all the parts below together.
  HeldInput held_;
  std::unique_ptr<GroupedReduction> states_;    // Null if nothing needs it.
  std::unique_ptr<GroupedReduction> term_sum_;  // For logsumexp.
  MemoryBudget::Lease lease_;                   // Before the buffers, so that it outlasts them.
  std::unique_ptr<Buffer> offsets_;
  std::map<Op, std::unique_ptr<Buffer>> planes_;
  Histogram histogram_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GroupedReduction>> NewOrderedReduction(Backend& backend,
                                                                      MemoryBudget& budget,
                                                                      GroupedPlan plan,
                                                                      ReductionOptions options) {
  auto reduction =
      std::make_unique<OrderedReduction>(backend, budget, std::move(plan), options.resident);
  WARPFOLD_RETURN_IF_ERROR(reduction->Reserve(std::move(options)));
  return reduction;
}

}  // namespace warpfold::core
