// Holds the input on the device and makes every pass at the end. If only a histogram with a given
// range needs more than states, it holds a step at a time. Either way the data crosses the bus
// once.

#include "kernels/order/ordered_reduction.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "kernels/backend/transfer.h"
#include "kernels/order/histogram.h"
#include "kernels/order/logsumexp.h"
#include "kernels/order/ranks.h"
#include "kernels/plan/held_input.h"
#include "kernels/types/status_macros.h"

namespace warpfold::core {
namespace {

// The elements held at a time when one pass will do.
constexpr int64_t kStepElements = int64_t{1} << 21;

bool HasPlane(Op op) {
  return Info(op).method == Method::kRanks || Info(op).method == Method::kLogsumexp;
}

bool OnePass(const GroupedPlan& plan) {
  return std::ranges::count(plan.result_shape(), kUnknownLength) == 0 &&
         std::ranges::all_of(plan.plan().ops, [&](Op op) { return plan.plan().Merges(op); });
}

class OrderedReduction final : public Reduction {
 public:
  OrderedReduction(Heap& heap, MemoryBudget& budget, GroupedPlan plan, ReductionOptions options)
      : heap_(heap),
        plan_(std::move(plan)),
        options_(std::move(options)),
        arrays_(plan_.arrays()),
        one_pass_(OnePass(plan_)),
        step_(one_pass_ && !arrays_.OnDevice(options_.resident) ? kStepElements : INT64_MAX),
        share_(&budget),
        held_(heap, share_, arrays_, options_.resident),
        lease_(share_) {}

  absl::Status Reserve() {
    const Plan& plan = plan_.plan();
    WARPFOLD_RETURN_IF_ERROR(held_.Reserve(std::min(plan_.elements(), step_)));

    std::vector<Op> ops;
    std::ranges::copy_if(plan.ops, std::back_inserter(ops),
                         [](Op op) { return Info(op).method == Method::kState; });
    if (plan.Uses(Method::kLogsumexp)) {
      logsumexp_ = std::make_unique<Logsumexp>();
      WARPFOLD_RETURN_IF_ERROR(logsumexp_->Reserve(heap_, share_, plan_, options_));
    }
    // It also finds the faults in the data.
    if (!ops.empty() || plan_.keys() != nullptr || plan.layout.options.nan == NanPolicy::kError) {
      WARPFOLD_ASSIGN_OR_RETURN(
          states_, Create(heap_, share_, plan_.With(plan.With(std::move(ops))), options_));
    }
    return lease_.Resize(Bytes());
  }

  const GroupedPlan& plan() const override { return plan_; }

  absl::Status Add(Worker& worker, const Chunk& chunk) override {
    const int64_t origin = position_;
    position_ += chunk.count;
    for (int64_t done = 0; done < chunk.count;) {
      const Chunk step = arrays_.Slice(chunk, origin, done, step_);
      WARPFOLD_RETURN_IF_ERROR(held_.Append(worker, step, options_.waits));
      done += step.count;
      if (!one_pass_) continue;
      WARPFOLD_RETURN_IF_ERROR(FirstPass(worker));
      held_.Forget();
    }
    return absl::OkStatus();
  }

  absl::Status Finish(Worker& worker) override {
    WARPFOLD_RETURN_IF_ERROR(plan_.Close(position_));
    WARPFOLD_RETURN_IF_ERROR(lease_.Resize(Bytes()));
    WARPFOLD_RETURN_IF_ERROR(FirstPass(worker));
    if (states_ != nullptr) WARPFOLD_RETURN_IF_ERROR(states_->Finish(worker));
    if (!one_pass_) WARPFOLD_RETURN_IF_ERROR(LaterPasses(worker));
    if (!options_.destinations.empty()) WARPFOLD_RETURN_IF_ERROR(DeliverHistogram(worker));
    logsumexp_.reset();
    offsets_.reset();
    held_.Release();
    return lease_.Resize(ResultBytes());
  }

  absl::Status Read(Worker& worker, Op op, int64_t first, std::span<uint64_t> values,
                    std::span<Verdict> verdicts) override {
    if (const Plane plane = PlaneOf(op); plane.verdicts != nullptr) {
      return CopyResults(worker, plane, first, values, verdicts);
    }
    if (Info(op).method == Method::kState)
      return states_->Read(worker, op, first, values, verdicts);
    return histogram_.Read(worker, op, first, values, verdicts);
  }

  absl::Status ReadStates(Worker& worker, int64_t first, std::span<Word> words) override {
    return words.empty() ? absl::OkStatus() : states_->ReadStates(worker, first, words);
  }

  Plane results(Op op) const override { return states_->results(op); }
  Table states() const override { return states_->states(); }
  const Faults* faults() const override { return states_ != nullptr ? states_->faults() : nullptr; }

 private:
  Workspace NewWorkspace(Worker& worker) const {
    return {heap_, worker, options_.cancelled, options_.waits};
  }

  absl::Status Conclude(Worker& worker, absl::Status status) const {
    return options_.waits ? worker.Then(std::move(status)) : status;
  }

  // Whether it must allocate the plane of an operation.
  bool OwnsPlane(Op op) const { return HasPlane(op) && options_.destinations.empty(); }

  int64_t Values(Op op) const { return plan_.Values(op, plan_.elements()); }
  int64_t OffsetBytes() const { return static_cast<int64_t>(plan_.offsets().size_bytes()); }

  int64_t ResultBytes() const {
    int64_t bytes = plan_.plan().Uses(Method::kHistogram) ? Histogram::Bytes(plan_) : 0;
    for (const OpInfo& row : kOps) {
      if (!OwnsPlane(row.op) || std::ranges::count(plan_.plan().ops, row.op) == 0) continue;
      bytes = SaturatingSum(bytes, Plane::Bytes(Values(row.op)));
    }
    return bytes;
  }

  // All but the held input, and what the inner reductions lease.
  int64_t Bytes() const {
    const int64_t scratch =
        std::max(plan_.plan().Uses(Method::kRanks) ? RankBytes(heap_.info().groups, plan_) : 0,
                 logsumexp_ != nullptr ? logsumexp_->Bytes(plan_) : 0);
    return SaturatingSum(SaturatingSum(ResultBytes(), OffsetBytes()), scratch);
  }

  Plane PlaneOf(Op op) const {
    if (options_.destinations.contains(op)) return options_.destinations.at(op);
    const auto found = planes_.find(op);
    return found != planes_.end() ? Plane::At(found->second->data(), Values(op)) : Plane{};
  }

  Members HeldMembers() const {
    const Chunk chunk = held_.chunk();
    Members members{.layout = plan_.plan().layout,
                    .chunk = arrays_.ToDeviceChunk(chunk, held_.origin()),
                    .whole = plan_.whole(),
                    .segments = plan_.segments()};
    members.segments.offsets =
        offsets_ != nullptr ? reinterpret_cast<int64_t*>(offsets_->data()) : options_.offsets;
    if (const ByKeys* const by = plan_.keys()) {
      members.keys = chunk.keys.address();
      members.key_type = by->dtype;
      members.key_limit = by->groups;
    }
    return members;
  }

  // Takes the held elements into the states and the histogram.
  absl::Status FirstPass(Worker& worker) {
    if (offsets_ == nullptr && OffsetBytes() > 0) {
      WARPFOLD_ASSIGN_OR_RETURN(offsets_, heap_.Allocate(OffsetBytes()));
      WARPFOLD_RETURN_IF_ERROR(
          worker.Fetch(offsets_->data(), plan_.offsets().data(), OffsetBytes()));
    }
    if (states_ != nullptr) WARPFOLD_RETURN_IF_ERROR(states_->Add(worker, held_.chunk()));
    if (!plan_.plan().Uses(Method::kHistogram)) return absl::OkStatus();
    Workspace workspace = NewWorkspace(worker);
    if (!histogram_.started()) {
      WARPFOLD_RETURN_IF_ERROR(histogram_.Start(heap_, workspace, plan_, HeldMembers()));
    }
    return Conclude(worker, histogram_.Add(workspace, HeldMembers()));
  }

  absl::Status DeliverHistogram(Worker& worker) {
    Workspace workspace = NewWorkspace(worker);
    for (const auto& [op, plane] : options_.destinations) {
      if (Info(op).method != Method::kHistogram) continue;
      WARPFOLD_RETURN_IF_ERROR(histogram_.Deliver(workspace, op, Values(op), plane));
    }
    return absl::OkStatus();
  }

  absl::Status LaterPasses(Worker& worker) {
    for (const Op op : plan_.plan().ops) {
      if (!OwnsPlane(op) || planes_.contains(op)) continue;
      WARPFOLD_ASSIGN_OR_RETURN(planes_[op], heap_.Allocate(Plane::Bytes(Values(op))));
    }
    const Members members = HeldMembers();
    if (plan_.plan().Uses(Method::kRanks)) {
      Workspace workspace = NewWorkspace(worker);
      const RankPlanes planes{PlaneOf(Op::kMedian), PlaneOf(Op::kQuantile), PlaneOf(Op::kTopk),
                              PlaneOf(Op::kArgtopk)};
      WARPFOLD_RETURN_IF_ERROR(Conclude(worker, Rank(workspace, plan_, members, planes)));
    }
    if (logsumexp_ == nullptr) return absl::OkStatus();
    Workspace workspace = NewWorkspace(worker);
    return Conclude(
        worker, logsumexp_->Compute(workspace, held_.chunk(), members, PlaneOf(Op::kLogsumexp)));
  }

  Heap& heap_;
  GroupedPlan plan_;
  const ReductionOptions options_;
  const Arrays arrays_;
  const bool one_pass_;
  const int64_t step_;
  int64_t position_ = 0;

  MemoryBudget share_;  // So that a refusal counts all the parts below together.
  HeldInput held_;
  std::unique_ptr<Reduction> states_;  // Null if nothing needs it.
  std::unique_ptr<Logsumexp> logsumexp_;
  MemoryBudget::Lease lease_;  // Before the buffers, so that it outlasts them.
  std::unique_ptr<Buffer> offsets_;
  std::map<Op, std::unique_ptr<Buffer>> planes_;
  Histogram histogram_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Reduction>> NewOrderedReduction(Heap& heap, MemoryBudget& budget,
                                                               GroupedPlan plan,
                                                               ReductionOptions options) {
  auto reduction =
      std::make_unique<OrderedReduction>(heap, budget, std::move(plan), std::move(options));
  WARPFOLD_RETURN_IF_ERROR(reduction->Reserve());
  return reduction;
}

}  // namespace warpfold::core
